#pragma once

#include <atomic>
#include <vector>

#include "process/seccomp.hpp"
#include "process/spec.hpp"

namespace envd::process {

// Our ends of a command's descriptors. A terminal is `out` alone, and takes the input too.
struct Ends {
  Fd in;
  Fd out;
  Fd err;
};

// Runs the command directly, with no shell, in a session of its own and in `cgroup` unless that is -1.
// It blocks, so it is for the pool. `pid` is set as soon as there is a child, which must be reaped even on failure.
Result<Ends> spawn(const CommandSpec& spec, int cgroup, const Filters& filters, std::atomic<pid_t>& pid);

}  // namespace envd::process
