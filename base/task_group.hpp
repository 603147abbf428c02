#pragma once

#include <cstddef>
#include <list>

#include "base/event.hpp"
#include "base/task.hpp"

namespace envd {

// Owns tasks that run in the background, and cancels what is left of them when destroyed.
// A task must not destroy or cancel the group that it runs in.
class TaskGroup {
 public:
  TaskGroup() = default;
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;

  // Runs the task at once, until it first suspends. An exception that escapes it is logged.
  void spawn(Task<> task);
  void cancel() { tasks_.clear(); }
  std::size_t size() const { return tasks_.size(); }
  Task<> until_empty();

 private:
  Task<> run(Task<> task, std::list<Task<>>::iterator place);

  Event shrank_;
  std::list<Task<>> tasks_;
};

// Spawns into a group that lasts as long as the program. The task must own all that it uses.
void spawn(Task<> task);

}  // namespace envd
