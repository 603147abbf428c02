#pragma once

#include <memory>
#include <vector>

#include "base/result.hpp"
#include "base/task_group.hpp"

namespace envd {

// Operations that must run to completion even if the caller is cancelled.
class Operations {
 public:
  // Starts `work` at once, unless hold() is in effect. The work must own all that it uses. Cancelling the returned task
  // only stops waiting for the result.
  template <class T>
  Task<Result<T>> start(Task<Result<T>> work) {
    auto outcome = std::make_shared<Outcome<T>>();
    if (is_held_) {
      held_.push_back(run(std::move(work), outcome));
    } else {
      running_.spawn(run(std::move(work), outcome));
    }
    return wait(std::move(outcome));
  }

  std::size_t size() const { return running_.size(); }
  Task<> until_idle() { return running_.until_empty(); }
  void abandon() {
    running_.cancel();
    held_.clear();
  }

  // Between hold() and release(), new work is queued and is not counted in size().
  void hold() { is_held_ = true; }
  void release() {
    is_held_ = false;
    for (Task<>& work : std::exchange(held_, {})) running_.spawn(std::move(work));
  }

 private:
  template <class T>
  struct Outcome {
    std::optional<Result<T>> result;
    Event ready;
  };

  template <class T>
  static Task<> run(Task<Result<T>> work, std::shared_ptr<Outcome<T>> outcome) {
    try {
      outcome->result.emplace(co_await work);
    } catch (const std::exception& exception) {
      outcome->result.emplace(Error(Code::internal, exception.what()));
    }
    outcome->ready.notify();
  }

  template <class T>
  static Task<Result<T>> wait(std::shared_ptr<Outcome<T>> outcome) {
    while (!outcome->result) co_await outcome->ready.wait();
    co_return std::move(*outcome->result);
  }

  bool is_held_ = false;
  std::vector<Task<>> held_;
  TaskGroup running_;
};

}  // namespace envd
