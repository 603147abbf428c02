// Programs that outlive the launcher, and that a later call finds again. Each has NAME.pid and NAME.log in its
// sandbox's directory, which is also its working directory.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "base/time.hpp"

namespace envd::launcher {

struct DaemonSpec {
  std::vector<std::string> command;
  std::vector<std::string> variables;  // NAME=VALUE, added to our environment
  int input = -1;                      // its stdin, instead of /dev/null
  int output = -1;                     // its stdout, instead of its log
  std::vector<int> inherited;          // descriptors that it gets under the same numbers
  bool adopts_orphans = false;         // makes it a subreaper, so orphans stay among its descendants
};

class Daemon {
 public:
  Daemon(std::string directory, std::string_view name) : directory_(std::move(directory)), name_(name) {}

  Result<> start(const DaemonSpec& spec) const;
  // Succeeds if it is not running.
  Result<> kill() const;

  bool was_started() const;
  // Nothing unless it is running or stopped.
  std::optional<pid_t> pid() const;
  // Fails with `exit_reason`.
  Result<pid_t> live_pid() const;
  bool is_stopped() const;
  // "NAME has exited", and the end of its log.
  std::string exit_reason() const;
  std::string log_path() const;

  // Sends SIGSTOP, and waits until it has taken effect.
  Result<> stop() const;
  // Sends SIGCONT.
  Result<> resume() const;
  // Polls `ready`. Fails if the daemon exits, or on a timeout. `doing` is a verb for the error message.
  Result<> wait_until(std::string_view doing, const std::function<Result<bool>()>& ready) const;
  // Gives whether it has exited within `limit`.
  bool exits_within(Duration limit) const;

 private:
  std::string record_path() const;
  Error exec(const std::string& program, const DaemonSpec& spec) const;

  std::string directory_;
  std::string name_;
};

}  // namespace envd::launcher
