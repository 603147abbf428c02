#include "process/reaper.hpp"

#include <sys/wait.h>

#include <csignal>

namespace envd::process {

Reaper::Reaper() : child_changed_({SIGCHLD}), runner_(run()) { runner_.start(); }

std::shared_ptr<Child> Reaper::expect() {
  index_new_pids();
  auto child = std::make_shared<Child>();
  pending_.push_back(child);
  return child;
}

std::shared_ptr<Child> Reaper::adopt(pid_t pid) {
  auto child = std::make_shared<Child>();
  child->pid = pid;
  by_pid_[pid] = child;
  return child;
}

void Reaper::index_new_pids() {
  std::erase_if(pending_, [this](const std::weak_ptr<Child>& expected) {
    const std::shared_ptr<Child> child = expected.lock();
    const pid_t pid = child ? child->pid.load() : 0;
    if (pid > 0) by_pid_[pid] = child;
    return !child || pid > 0;
  });
}

// One SIGCHLD may stand for many exits, which only a wait for any child finds. But that walks the kernel's list of all
// children, so with many of them it is done less often, and meanwhile only the child that a signal names is reaped.
Task<> Reaper::run() {
  constexpr pid_t any_child = -1;
  constexpr std::size_t many_children = 200;
  constexpr Duration delay_per_child = 5us;
  co_await next_turn();  // after `adopt`
  while (true) {
    reap(any_child);
    const pid_t named = co_await child_changed_.next_sender();
    if (by_pid_.size() >= many_children) {
      const Duration delay = delay_per_child * std::ssize(by_pid_);
      co_await within(delay, reap_as_signalled(named));
    }
    co_await share_loop();
  }
}

Task<> Reaper::reap_as_signalled(pid_t first) {
  for (pid_t named = first;;) {
    if (named > 0) reap(named);
    co_await share_loop();
    named = co_await child_changed_.next_sender();
  }
}

void Reaper::reap(pid_t which) {
  constexpr std::size_t max_unclaimed = 256;
  Exit exit;
  for (pid_t pid = 0; (pid = ::wait4(which, &exit.status, WNOHANG, &exit.usage)) > 0;) {
    index_new_pids();
    if (!deliver(pid, exit) && !pending_.empty() && unclaimed_.size() < max_unclaimed) unclaimed_[pid] = exit;
  }
}

void Reaper::claim_early_exits() {
  index_new_pids();
  for (const auto& [pid, exit] : unclaimed_) {
    // If a child has this pid now, the exit belonged to an orphan that had the pid earlier.
    siginfo_t ignored{};
    if (by_pid_.contains(pid) && ::waitid(P_PID, pid, &ignored, WEXITED | WNOHANG | WNOWAIT) < 0) deliver(pid, exit);
  }
  if (pending_.empty()) unclaimed_.clear();
}

bool Reaper::deliver(pid_t pid, const Exit& exit) {
  const auto entry = by_pid_.extract(pid);
  const std::shared_ptr<Child> child = entry ? entry.mapped().lock() : nullptr;
  if (!child) return false;
  child->exit = exit;
  child->exited.notify();
  return true;
}

}  // namespace envd::process
