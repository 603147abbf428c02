// Freezes the workload and the root filesystem for a snapshot. All calls are idempotent and serialised. Do not cancel
// one: it could leave something frozen with no record of it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/event.hpp"
#include "base/result.hpp"
#include "base/task_group.hpp"
#include "base/time.hpp"
#include "guest/freeze_plan.hpp"

namespace envd::guest {

struct FreezeOutcome {
  FreezePlan plan;
  std::vector<std::string> requested;  // the targets whose cgroup.freeze was written
};

// Of the cgroups that were asked to freeze.
struct FreezeProgress {
  int frozen = 0;
  int running = 0;
  int unreadable = 0;
};

class WorkloadFreezer {
 public:
  // `root` is the cgroup that holds the commands' branches; if empty, there is nothing to freeze. What an earlier run
  // of the agent left frozen is taken over. `announce` is called before a freeze begins, and after a thaw is done.
  WorkloadFreezer(std::string root, std::function<void(bool frozen)> announce);

  // Requests the freeze, and does not wait for it. A watchdog thaws the workload after 10 minutes.
  Task<Result<FreezeOutcome>> freeze(FreezeMode mode, std::size_t limit);
  // Returns when all the cgroups are frozen, on a thaw, or after `limit`. This call may be cancelled.
  Task<FreezeProgress> wait(std::vector<std::string> cgroups, Duration limit);
  Task<Result<>> thaw();

 private:
  Task<> thaw_when_forgotten();

  std::string root_;
  std::function<void(bool)> announce_;
  std::vector<std::string> frozen_;
  TimePoint deadline_;
  Event changed_;
  Mutex turn_;
  TaskGroup watchdog_;
};

class RootFreezer {
 public:
  // Flushes /, and makes every write to it wait.
  Task<Result<>> freeze();
  Task<Result<>> thaw();
  bool frozen() const { return frozen_; }

 private:
  bool frozen_ = false;
  Mutex turn_;
};

}  // namespace envd::guest
