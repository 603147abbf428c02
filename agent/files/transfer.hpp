// Joins an HTTP body, on the loop, to file work, on the pool. A pipe lies between them: it bounds the memory, and
// closing it is how either side stops the other. Each job must own all that it uses.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "base/blocking.hpp"
#include "base/loop.hpp"
#include "fs/input.hpp"
#include "rpc/http/http1_exchange.hpp"

namespace envd::agent {

struct BodyProgress {
  // Whether the job's input only seemed to be cut. The job is then run again, on the rest of the body.
  bool was_suspended(const Error& error) const { return is_suspended && error.code == Code::canceled; }

  std::atomic<bool> body_is_whole = false;
  std::atomic<bool> is_suspended = false;
  std::atomic<bool> cancelled = false;  // nobody waits for the answer
};

// Runs a job on the request's body, decoded, and answers with the JSON that it gives, or 204 for none. With
// `while_suspended`, an upgrade of the agent suspends the job, and that is awaited before it runs again.
using BodyJob = std::function<Result<std::string>(fs::Input& body, const BodyProgress& progress)>;
using WhileSuspended = std::function<Task<>()>;
Task<Result<>> answer_from_body(http::Http1Exchange& exchange, BodyJob job, WhileSuspended while_suspended = {});

// Answers 200 with what a job writes to a pipe. The answer begins, with `headers`, at the first byte, so an earlier
// failure still gets its status; a later one cuts it.
using PipeJob = std::function<Result<>(int pipe)>;
Task<Result<>> answer_from_pipe(http::Http1Exchange& exchange, http::Headers headers, PipeJob job);
// Begins such an answer sooner.
void begin_streaming(http::Http1Exchange& exchange, const http::Headers& headers);

// Shares something that holds descriptors, and destroys it on the pool whoever lets go last: close() can hang too.
template <class T>
std::shared_ptr<T> share_off_loop(T value) {
  return {new T(std::move(value)),
          [](T* unused) { post_to_loop([unused] { in_background([unused] { delete unused; }); }); }};
}

}  // namespace envd::agent
