// The end of the machine. Only for PID 1 with --guest.
#pragma once

#include <vector>

#include "base/task.hpp"
#include "base/time.hpp"

namespace envd::guest {

// What poweroff, halt and reboot send to PID 1, busybox's and systemd's alike, and what the kernel makes of
// Ctrl-Alt-Del.
std::vector<int> shutdown_signals();

// Sends every process SIGTERM, and SIGKILL to those left after `grace`. The reaper must be running.
Task<> stop_all_processes(Duration grace);

// Leaves every disk clean and ends the machine. `signal` is what asked for it, or 0.
[[noreturn]] void power_off(int signal);

}  // namespace envd::guest
