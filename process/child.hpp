// Between clone and exec. The child shares our memory and makes system calls only: the parent prepares everything.
#pragma once

#include <linux/filter.h>
#include <sys/resource.h>
#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <span>

namespace envd::process {

// The agent's process settings that a command must not inherit.
struct Inheritance {
  std::uint64_t ignored_signals = 0;  // bit n-1 is signal n
  bool oom_protection = false;
  bool priority = false;
  rlimit descriptor_limit{};
};

enum class Step { none, cgroup, session, descriptors, terminal, user, directory, seccomp, exec };

struct FilterPlan {
  sock_fprog program;
  unsigned flags;
};

struct ChildPlan {
  const char* const* paths;  // tried in order; paths, argv and envp are null-terminated
  const char** argv;         // argv[-1] is a spare slot, for a script's interpreter
  const char* const* envp;
  const char* shown_name;  // the program's name, escaped for a terminal
  const char* directory;
  std::span<const int> descriptors;  // become 0, 1, 2 and so on; at most 8
  bool has_low_descriptors;          // they are LowDescriptors, so the rest of the table need not be copied
  bool has_terminal;

  bool changes_user;
  uid_t uid;
  gid_t gid;
  std::span<const gid_t> groups;

  int cgroup;  // its directory, or -1
  std::span<const FilterPlan> filters;
  Inheritance inheritance;

  // Set by a child that fails before exec. A program that is missing or cannot run does not set these: the child prints
  // an error on its stderr and exits with 127 or 126, as a shell would.
  Step failed_step = Step::none;
  int failed_errno = 0;
  bool joins_cgroup_itself = false;
};

// Blocks until the child has called exec or exited, so never on the loop thread. Signals must be blocked. Returns an
// errno if no child was created.
int clone_and_exec(ChildPlan& plan, std::atomic<pid_t>& pid);

}  // namespace envd::process
