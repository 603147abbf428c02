// Which cgroups a freeze covers. This only reads.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace envd::guest {

// The cgroups of E2B's envd. Its commands may still be running there if it ran before this agent.
inline constexpr std::array<std::string_view, 2> upstream_workload{"ptys", "user"};

enum class FreezeMode {
  legacy,     // the agent's commands and terminals
  hierarchy,  // everything but the agent, `_system` commands and what a resume needs
};

struct FreezePlan {
  std::vector<std::string> targets;  // relative to the root; freezing one freezes all below it
  int visited = 0;
  int allowlisted = 0;
  int already_frozen = 0;  // by the guest itself, as `docker pause` does; we must not thaw these
  bool truncated = false;
};

// Whether that cgroup's own cgroup.freeze is set.
bool is_frozen(const std::string& root, std::string_view cgroup);

// `own` is the agent's cgroup, relative to `root` like the targets. `ours` are those that an earlier freeze holds.
// A hierarchy walk looks at no more than `limit` cgroups.
FreezePlan plan_freeze(const std::string& root, std::string_view own, const std::vector<std::string>& ours,
                       FreezeMode mode, std::size_t limit);

}  // namespace envd::guest
