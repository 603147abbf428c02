#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/event.hpp"
#include "base/signals.hpp"

namespace envd::process {

struct Exit {
  int status = 0;  // as from wait()
  rusage usage{};
};

// A child that is about to exist. The kernel itself writes `pid`, before the child first runs, so even an exit that
// comes before the spawning thread has returned is matched to its Child.
struct Child {
  std::atomic<pid_t> pid = 0;
  std::optional<Exit> exit;
  Event exited;
};

// Makes every wait call of this process, which as PID 1 includes those for orphans. Since only the loop thread reaps, a
// pid whose Child has no exit yet cannot have been reused, and may be signalled.
class Reaper {
 public:
  Reaper();

  // Registers a child that is about to be spawned. Dropping the Child unregisters it.
  std::shared_ptr<Child> expect();
  // Registers a child that this process had before an exec. Call it before the loop next runs.
  std::shared_ptr<Child> adopt(pid_t pid);
  // Call it once a child has been spawned. qemu-user writes no pid, so there an exit may come first.
  void claim_early_exits();

 private:
  Task<> run();
  Task<> reap_as_signalled(pid_t first);
  void reap(pid_t which);
  void index_new_pids();
  bool deliver(pid_t pid, const Exit& exit);

  Signals child_changed_;
  std::vector<std::weak_ptr<Child>> pending_;
  std::map<pid_t, std::weak_ptr<Child>> by_pid_;
  std::map<pid_t, Exit> unclaimed_;  // exits reaped while some child's pid was still unknown
  Task<> runner_;
};

}  // namespace envd::process
