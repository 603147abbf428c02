#include "process/reaper.hpp"

#include <sys/wait.h>

#include <csignal>

namespace envd::process {

Reaper::Reaper() : child_changed_({SIGCHLD}), runner_(run()) { runner_.start(); }

std::shared_ptr<Child> Reaper::expect() {
  note_births();
  auto child = std::make_shared<Child>();
  unborn_.push_back(child);
  return child;
}

void Reaper::note_births() {
  std::erase_if(unborn_, [this](const std::weak_ptr<Child>& expected) {
    const std::shared_ptr<Child> child = expected.lock();
    const pid_t pid = child ? child->pid.load() : 0;
    if (pid > 0) born_[pid] = child;
    return !child || pid > 0;
  });
}

Task<> Reaper::run() {
  while (true) {
    reap_all();  // one SIGCHLD may stand for many
    co_await child_changed_.next();
    co_await share_loop();
  }
}

void Reaper::reap_all() {
  Exit exit;
  for (pid_t pid = 0; (pid = ::wait4(-1, &exit.status, WNOHANG, &exit.usage)) > 0;) {
    note_births();
    const auto entry = born_.extract(pid);
    const std::shared_ptr<Child> child = entry ? entry.mapped().lock() : nullptr;
    if (!child) continue;
    child->exit = exit;
    child->exited.notify();
  }
}

}  // namespace envd::process
