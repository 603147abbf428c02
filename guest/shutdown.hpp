// Shuts the machine down. Only for PID 1 with --guest.
#pragma once

#include <vector>

#include "base/task.hpp"
#include "base/time.hpp"

namespace envd::guest {

// The signals that poweroff, halt and reboot send to PID 1 (busybox's and systemd's), and the kernel's for
// Ctrl-Alt-Del.
std::vector<int> shutdown_signals();

// Sends every process SIGTERM, and SIGKILL to those left after `grace`. The reaper must be running.
Task<> stop_all_processes(Duration grace);

// Syncs the disks, remounts them read-only and powers off. `signal` is the one that asked for the shutdown, or 0.
[[noreturn]] void power_off(int signal);

}  // namespace envd::guest
