// A new process that may replace this one. Unless it is promoted, it is killed.
#pragma once

#include <memory>

#include "base/child.hpp"
#include "bridge/reload/mailbox.hpp"

namespace envd::bridge::reload {

class Candidate {
 public:
  // Runs the file that is now at this program's path, with the arguments and variables that this process was given.
  static Result<std::unique_ptr<Candidate>> start();
  Candidate(pid_t pid, Fd channel) : child_(pid), mailbox_(std::make_unique<Mailbox>(std::move(channel))) {}

  Mailbox& mailbox() { return *mailbox_; }
  // Fails with the new process's own reason, if it gives one.
  Task<Result<>> until_it_says(Notice::Kind kind);
  // Lets it run on, and gives the channel to it.
  std::unique_ptr<Mailbox> promote();

 private:
  Child child_;
  std::unique_ptr<Mailbox> mailbox_;
};

}  // namespace envd::bridge::reload
