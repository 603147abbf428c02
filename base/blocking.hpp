// Work that may block (files, vfork) runs on a pool, so that a hung mount cannot stall the event loop.
//
// Threads start on demand and end when idle. A few serve all jobs; more are added while no job completes. The queue has
// no bound of its own: each caller waits for its job before it submits another, and a cancelled caller's job is removed
// from the queue.
#pragma once

#include <memory>
#include <type_traits>

#include "base/event.hpp"
#include "base/task.hpp"

namespace envd {

enum class Lane {
  normal,
  // Like normal, but gets a thread even when a hung mount blocks all the others: the command may fix that mount.
  command,
  // A long job, which gets a dedicated thread unless the shared threads are at their limit (a hung mount).
  transfer,
  // Never waits behind other jobs, and is never dropped: for /init and thawing.
  own_thread,
};

namespace detail {

struct PoolJob {
  virtual ~PoolJob() = default;
  virtual void run() = 0;

  std::exception_ptr exception;
  Event finished;
  // Guarded by the pool's mutex.
  Lane lane = Lane::normal;
  enum class State { queued, running, done } state = State::queued;
};

template <class Function, class Value = std::invoke_result_t<Function&>>
struct PoolJobFor final : PoolJob {
  explicit PoolJobFor(Function&& job) : function(std::move(job)) {}
  void run() override {
    Function local = std::move(function);  // destroys the captures on this thread: close() may block too
    if constexpr (std::is_void_v<Value>) {
      local();
    } else {
      value.emplace(local());
    }
  }

  Function function;
  std::optional<std::conditional_t<std::is_void_v<Value>, bool, Value>> value;
};

// Throws if there is no thread and none can be started.
void submit(std::shared_ptr<PoolJob> job, Lane lane);
Task<> run_on_pool(std::shared_ptr<PoolJob> job, Lane lane);

template <class Function, class Value = std::invoke_result_t<Function&>>
Task<Value> await_value(std::shared_ptr<PoolJobFor<Function>> job, Lane lane) {
  co_await run_on_pool(job, lane);
  if constexpr (!std::is_void_v<Value>) co_return std::move(*job->value);
}

}  // namespace detail

// Moves from `job`, runs it on the pool and returns its result. **The job must own all that it uses**: if the caller is
// cancelled, a job that has begun still runs to its end, and one that has not is destroyed on the loop thread. It must
// be a named variable, because of the compiler bug noted in task.hpp.
//
//   auto job = [path = request.path] { return read_file(path); };
//   CO_TRY_LET(content, co_await blocking(job));
template <class Function>
Task<std::invoke_result_t<Function&>> blocking(Function& job, Lane lane = Lane::normal) {
  return detail::await_value(std::make_shared<detail::PoolJobFor<Function>>(std::move(job)), lane);
}

// The number of jobs that are running or queued.
std::size_t pool_jobs();

// Runs `job` on the pool without waiting for it. Call it from the loop thread.
template <class Function>
void in_background(Function job, Lane lane = Lane::normal) {
  detail::submit(std::make_shared<detail::PoolJobFor<Function>>(std::move(job)), lane);
}

}  // namespace envd
