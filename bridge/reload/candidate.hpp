// A new process that may replace this one. The destructor kills it unless it was promoted.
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
  // Waits for a notice of this kind. Fails with the new process's own error, if it sends one.
  Task<Result<>> expect_notice(Notice::Kind kind);
  // Releases the process so that it keeps running, and returns the channel to it.
  std::unique_ptr<Mailbox> promote();

 private:
  Child child_;
  std::unique_ptr<Mailbox> mailbox_;
};

}  // namespace envd::bridge::reload
