#include "guest/freeze_plan.hpp"

#include <algorithm>
#include <array>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace envd::guest {
namespace {

constexpr std::array<std::string_view, 4> workload{"terminals", "commands", upstream_workload[0], upstream_workload[1]};

// Never frozen. `_system` commands run in the first. The rest keep the agent restartable, its log drained and NFS
// mountable.
constexpr std::array<std::string_view, 7> allowlist{
    "system",
    "socats",
    "init.scope",
    "system.slice/systemd-journald.service",
    "system.slice/rpcbind.service",
    "system.slice/rpcbind.socket",
    "system.slice/rpc-statd.service",
};

bool is_above(std::string_view parent, std::string_view path) {
  return path.size() > parent.size() && path.starts_with(parent) && path[parent.size()] == '/';
}

struct Walk {
  void consider(const std::string& path) {
    const bool held_by_us = std::find(ours.begin(), ours.end(), path) != ours.end();
    if (is_frozen(root, path) && !held_by_us) {
      ++plan.already_frozen;
    } else {
      plan.targets.push_back(path);
    }
  }

  void descend(const std::string& parent) {
    auto names = list_names(fmt::format("{}/{}", root, parent));
    if (!names) return;
    // Commands first: should the limit cut the walk short, they are frozen all the same.
    const auto rank = [](std::string_view name) {
      return std::pair(std::find(workload.begin(), workload.end(), name), name);
    };
    std::sort(names->begin(), names->end(), [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
    for (const std::string& name : *names) {
      const std::string path = parent.empty() ? name : fmt::format("{}/{}", parent, name);
      if (::access(fmt::format("{}/{}/", root, path).c_str(), F_OK) < 0) continue;  // a control file
      if (static_cast<std::size_t>(plan.visited) >= limit) {
        plan.truncated = true;
        return;
      }
      ++plan.visited;
      const auto is_ancestor_of = [&](std::string_view spared) { return is_above(path, spared); };
      if (std::find(allowlist.begin(), allowlist.end(), path) != allowlist.end()) {
        ++plan.allowlisted;
      } else if (path == own || is_ancestor_of(own) ||
                 std::any_of(allowlist.begin(), allowlist.end(), is_ancestor_of)) {
        descend(path);
      } else {
        consider(path);
      }
    }
  }

  const std::string& root;
  std::string_view own;
  const std::vector<std::string>& ours;
  std::size_t limit;
  FreezePlan plan;
};

}  // namespace

bool is_frozen(const std::string& root, std::string_view cgroup) {
  const auto state = read_file(fmt::format("{}/{}/cgroup.freeze", root, cgroup));
  return state && trim(*state) == "1";
}

FreezePlan plan_freeze(const std::string& root, std::string_view own, const std::vector<std::string>& ours,
                       FreezeMode mode, std::size_t limit) {
  Walk walk{root, own, ours, limit};
  if (mode == FreezeMode::hierarchy) {
    walk.descend("");
  } else {
    for (const std::string_view branch : workload) {
      const bool exists = ::access(fmt::format("{}/{}", root, branch).c_str(), F_OK) == 0;
      if (exists && branch != own && !is_above(branch, own)) walk.consider(std::string(branch));
    }
  }
  return std::move(walk.plan);
}

}  // namespace envd::guest
