#include "process/reaper.hpp"

#include <sys/wait.h>

#include <csignal>

namespace envd::process {

Reaper::Reaper() : child_changed_({SIGCHLD}), runner_(run()) { runner_.start(); }

std::shared_ptr<Child> Reaper::expect() {
  std::erase_if(expected_, [](const std::weak_ptr<Child>& child) { return child.expired(); });
  auto child = std::make_shared<Child>();
  expected_.push_back(child);
  return child;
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
    for (auto place = expected_.begin(); place != expected_.end(); ++place) {
      const std::shared_ptr<Child> child = place->lock();
      if (!child || child->pid != pid) continue;
      child->exit = exit;
      child->exited.notify();
      expected_.erase(place);
      break;
    }
  }
}

}  // namespace envd::process
