// Connects an HTTP body, on the loop, to file I/O, on the pool, through a pipe. The pipe bounds the memory, and either
// side stops the other by closing it. Each job must own everything that it uses.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "base/blocking.hpp"
#include "base/loop.hpp"
#include "base/runtime.hpp"
#include "fs/input.hpp"
#include "rpc/http/http1_exchange.hpp"

namespace envd::agent {

// Tells a job on the pool that its call has ended, and returns the job's buffers to the system soon after.
class CancelOnExit {
 public:
  explicit CancelOnExit(std::atomic<bool>& cancelled) : cancelled_(cancelled) {}
  ~CancelOnExit() {
    cancelled_ = true;
    release_memory_soon();
  }

 private:
  std::atomic<bool>& cancelled_;
};

struct BodyProgress {
  // Whether the job's input ended early only because of a suspension. The job then runs again on the rest of the body.
  bool was_suspended(const Error& error) const { return is_suspended && error.code == Code::canceled; }

  std::atomic<bool> body_is_whole = false;
  std::atomic<bool> is_suspended = false;
  std::atomic<bool> cancelled = false;  // the call has ended, so the result is not needed
};

// Runs a job on the decoded request body, and responds with the JSON that it returns, or 204 for none. If
// `while_suspended` is set, an upgrade of the agent suspends the job, which runs again once that task has finished.
using BodyJob = std::function<Result<std::string>(fs::Input& body, const BodyProgress& progress)>;
using WhileSuspended = std::function<Task<>()>;
Task<Result<>> answer_from_body(http::Http1Exchange& exchange, BodyJob job, WhileSuspended while_suspended = {});

// Responds 200 with what a job writes to a pipe. The head, with `headers`, is sent at the first byte, so an earlier
// failure still gets its error status; a later one truncates the response.
using PipeJob = std::function<Result<>(int pipe)>;
Task<Result<>> answer_from_pipe(http::Http1Exchange& exchange, http::Headers headers, PipeJob job);
// Begins that response without waiting for the first byte.
void begin_streaming(http::Http1Exchange& exchange, const http::Headers& headers);

// Shares an object that holds descriptors. It is always destroyed on the pool, because close() can block.
template <class T>
std::shared_ptr<T> share_off_loop(T value) {
  return {new T(std::move(value)),
          [](T* unused) { post_to_loop([unused] { in_background([unused] { delete unused; }); }); }};
}

}  // namespace envd::agent
