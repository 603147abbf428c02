#include "base/task_group.hpp"

#include "base/log.hpp"

namespace envd {
namespace {

// Suspends a task, and then destroys it by taking it off the list that owns it.
struct Retire : std::suspend_always {
  Retire(std::list<Task<>>& owner, std::list<Task<>>::iterator position) : tasks(owner), place(position) {}
  void await_suspend(std::coroutine_handle<>) const { tasks.erase(place); }

  std::list<Task<>>& tasks;
  std::list<Task<>>::iterator place;
};

}  // namespace

void TaskGroup::spawn(Task<> task) {
  const auto place = tasks_.emplace(tasks_.end());
  *place = run(std::move(task), place);
  place->start();
}

Task<> TaskGroup::run(Task<> task, std::list<Task<>>::iterator place) {
  try {
    co_await task;
  } catch (const std::exception& exception) {
    log::error("a background task failed", {{"error", exception.what()}});
  }
  task = {};
  shrank_.notify();
  co_await Retire(tasks_, place);
}

Task<> TaskGroup::until_empty() {
  while (!tasks_.empty()) co_await shrank_.wait();
}

void spawn(Task<> task) {
  static auto* const group = new TaskGroup;
  group->spawn(std::move(task));
}

}  // namespace envd
