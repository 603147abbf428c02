// Coroutines on the loop thread.
//
// A Task starts when it is awaited. **Destroying a Task cancels it**: its frame unwinds from where it was suspended, so
// cleaning up is what destructors already do, and no code checks a flag or catches an exception. That is safe because a
// coroutine is only ever resumed from the top of the loop, never from inside another one.
//
// A reference or view parameter is fine when the caller awaits the task in the same statement; otherwise take values.
//
// GCC 12 destroys some temporaries twice when they are written inside a co_await expression: lambdas with captures,
// braced aggregates and the arms of ?:. Give those a name on the line before. It also evaluates co_await wrongly in
// the operands of &&, || and ?:, so keep one co_await to a statement.
#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

namespace envd {

template <class T = void>
class Task;

namespace detail {

struct PromiseBase {
  struct WakeWaiter : std::suspend_always {
    std::coroutine_handle<> waiter;
    std::coroutine_handle<> await_suspend(std::coroutine_handle<>) const noexcept { return waiter; }
  };

  // In task_memory.cpp.
  static void* operator new(std::size_t size);  // NOLINT(misc-new-delete-overloads)
  static void operator delete(void* frame, std::size_t size);

  std::suspend_always initial_suspend() noexcept { return {}; }
  WakeWaiter final_suspend() noexcept { return {{}, waiter}; }
  void unhandled_exception() noexcept { exception = std::current_exception(); }
  void rethrow() const {
    if (exception) std::rethrow_exception(exception);
  }

  // A no-op until the task has really suspended. A task that ends at once just returns to its caller, so a loop of such
  // tasks uses no stack, whether or not the compiler makes tail calls.
  std::coroutine_handle<> waiter = std::noop_coroutine();
  std::exception_ptr exception;
};

template <class T>
struct Promise : PromiseBase {
  Task<T> get_return_object() { return Task<T>(*this); }
  void return_value(T result) { value.emplace(std::move(result)); }
  T take() {
    rethrow();
    return std::move(*value);
  }
  std::optional<T> value;
};

template <>
struct Promise<void> : PromiseBase {
  Task<> get_return_object();
  void return_void() {}
  void take() { rethrow(); }
};

}  // namespace detail

template <class T>
class [[nodiscard]] Task {
 public:
  using promise_type = detail::Promise<T>;

  Task() = default;
  explicit Task(promise_type& promise) : frame_(Frame::from_promise(promise)) {}
  Task(Task&& other) noexcept : frame_(std::exchange(other.frame_, {})), started_(other.started_) {}
  Task& operator=(Task other) noexcept {
    std::swap(frame_, other.frame_);
    std::swap(started_, other.started_);
    return *this;
  }
  ~Task() {
    if (frame_) frame_.destroy();
  }

  // Runs the task until it first suspends. It goes on in the background, and may still be awaited.
  void start() {
    if (!std::exchange(started_, true)) frame_.resume();
  }
  bool done() const { return frame_.done(); }

  bool await_ready() {
    start();
    return done();
  }
  void await_suspend(std::coroutine_handle<> waiter) noexcept { frame_.promise().waiter = waiter; }
  T await_resume() { return frame_.promise().take(); }

 private:
  using Frame = std::coroutine_handle<promise_type>;
  Frame frame_;
  bool started_ = false;
};

inline Task<> detail::Promise<void>::get_return_object() { return Task<>(*this); }

namespace detail {

// Resumes when either task is done. The caller must destroy the other before it suspends again.
template <class A, class B>
struct Either {
  Either(Task<A>& first, Task<B>& second) : a(first), b(second) {}
  bool await_ready() { return a.await_ready() || b.await_ready(); }
  void await_suspend(std::coroutine_handle<> waiter) noexcept {
    a.await_suspend(waiter);
    b.await_suspend(waiter);
  }
  void await_resume() noexcept {}

  Task<A>& a;
  Task<B>& b;
};

}  // namespace detail

// The result of a task that may be interrupted: its value if it finished, or for Task<void> whether it finished.
template <class T>
using IfFinished = std::conditional_t<std::is_void_v<T>, bool, std::optional<T>>;

// The result of whichever ends first; the other is cancelled. If `a` ends without suspending, `b` never starts.
template <class T>
Task<T> first_of(Task<T> a, Task<T> b) {
  co_await detail::Either<T, T>(a, b);
  Task<T> winner = std::move(a.done() ? a : b);
  a = {};
  b = {};
  co_return winner.await_resume();
}

// Runs `work`, and cancels it if `interruption` ends first.
template <class T>
Task<IfFinished<T>> unless(Task<> interruption, Task<T> work) {
  co_await detail::Either<T, void>(work, interruption);
  if (!work.done()) {
    work = {};
    interruption.await_resume();
    co_return IfFinished<T>();
  }
  interruption = {};
  if constexpr (std::is_void_v<T>) {
    work.await_resume();
    co_return true;
  } else {
    co_return IfFinished<T>(std::in_place, work.await_resume());
  }
}

// Runs the two concurrently, until both have ended.
Task<> both(Task<> a, Task<> b);
// Waits until it is cancelled.
Task<> forever();

}  // namespace envd
