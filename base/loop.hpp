// The event loop: one Asio io_context, on the one thread that owns all state. loop.cpp alone includes Asio.
#pragma once

#include <functional>
#include <memory>

#include "base/event.hpp"
#include "base/fd.hpp"
#include "base/task.hpp"
#include "base/time.hpp"

namespace envd {

namespace detail {
void make_ready(Link& ring);
void run_until_done(Task<> task);
// Creates the timerfd up front, before descriptors can run out.
void open_timers();

template <class T>
Task<> store_result(Task<T> task, std::optional<T>& result) {
  result.emplace(co_await task);
}
}  // namespace detail

// Runs the loop on this thread until the task has ended.
template <class T>
T run_loop(Task<T> task) {
  if constexpr (std::is_void_v<T>) {
    detail::run_until_done(std::move(task));
  } else {
    std::optional<T> result;
    detail::run_until_done(detail::store_result(std::move(task), result));
    return std::move(*result);
  }
}

// Has the loop thread call `function`. The only call here that other threads may make.
void post_to_loop(std::function<void()> function);

// In timers.cpp. TimePoint::max() is never.
Task<> sleep_until(TimePoint deadline);
Task<> sleep_for(Duration duration);

// Cancels `work` if it has not ended in time.
template <class T>
Task<IfFinished<T>> within(Duration limit, Task<T> work) {
  return unless(sleep_for(limit), std::move(work));
}

// Yields to all coroutines that are ready.
Event::Wait next_turn();
// Yields if the caller has used up its time slice. For loops that may never need to wait.
Task<> share_loop();

// Owns a descriptor, makes it non-blocking, and tells when it is ready. A wake-up may be spurious.
class Pollable {
 public:
  explicit Pollable(Fd fd);
  Pollable(const Pollable&) = delete;
  Pollable& operator=(const Pollable&) = delete;
  ~Pollable();

  int fd() const { return fd_.get(); }
  // Swaps in another descriptor, or none, and returns the old one. Coroutines waiting on the old one are woken.
  Fd exchange(Fd fd);
  Event::Wait readable();
  Event::Wait writable();

 private:
  struct Registration;
  Registration& registration();

  Fd fd_;
  std::shared_ptr<Registration> registration_;  // made by the first wait
};

}  // namespace envd
