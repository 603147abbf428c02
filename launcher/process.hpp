// Processes that need not be our children, seen through /proc.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/child.hpp"
#include "base/fd.hpp"
#include "base/time.hpp"

namespace envd::launcher {

// The timeout for any one step.
inline constexpr std::chrono::seconds step_timeout{60};

struct ProcessStatus {
  bool stopped = false;
  pid_t parent = 0;
  std::string start_time;
};

// Nothing if there is no such process, or only its zombie.
std::optional<ProcessStatus> process_status(pid_t pid);
// A process and its descendants, parents before their children.
Result<std::vector<pid_t>> process_tree(pid_t root);
// Whether it accepts on a Unix socket that it bound as `name`. This makes no connection.
bool is_listening(pid_t pid, std::string_view name);

// Gives whether it has exited within `limit`.
bool wait_for_exit(pid_t pid, Duration limit);
Result<> kill_and_wait(pid_t pid);

}  // namespace envd::launcher
