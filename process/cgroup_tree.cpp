#include "process/cgroup_tree.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

#include "base/budget.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "process/cgroup.hpp"

namespace envd::process {
namespace {

struct Branch {
  std::string_view name;
  std::string_view cpu_weight;
  std::string_view io_weight;
  bool has_memory_cap;
};
constexpr std::array<Branch, 3> branches{
    {{"commands", "50", "10", true}, {"terminals", "200", "50", true}, {"system", "100", "100", false}}};

// Weights and caps are a courtesy: a kernel may lack any controller.
void try_set(const std::string& cgroup, std::string_view file, std::string_view value) {
  std::ignore = write_control(fmt::format("{}/{}", cgroup, file), value);
}

Result<> make_cgroup(const std::string& path) {
  if (::mkdir(path.c_str(), 0755) < 0 && errno != EEXIST) return os_error(errno, "create the cgroup '{}'", path);
  return {};
}

// All of the memory but what the agent and the kernel need to stay well.
std::uint64_t workload_memory() {
  const std::uint64_t total = machine_memory();
  return total - std::min<std::uint64_t>(total / 8, 128 << 20);
}

// A cgroup with processes of its own can pass on no controllers, and a leaf gives the agent a weight and a reserve.
Result<> step_aside(const std::string& root) {
  TRY_LET(members, read_file(root + "/cgroup.procs"));
  const auto pids = lines(members);
  if (std::find(pids.begin(), pids.end(), std::to_string(::getpid())) == pids.end()) return {};
  TRY(make_cgroup(root + "/envd"));
  return write_control(root + "/envd/cgroup.procs", "0");
}

void pass_on(const std::string& cgroup, std::initializer_list<std::string_view> controllers) {
  for (const std::string_view controller : controllers) {
    const auto enabled = write_control(cgroup + "/cgroup.subtree_control", fmt::format("+{}", controller));
    if (enabled || enabled.error().os_error == ENOENT || enabled.error().os_error == EINVAL) continue;  // it has none
    log::warn("commands cannot be limited by this controller",
              {{"controller", controller}, {"error", enabled.error().message}});
  }
}

// Gives whether any with limits is still in use.
bool remove_unused_cgroups(const std::string& branch) {
  bool has_limited = false;
  const auto names = list_names(branch);
  for (const std::string& name : names ? *names : std::vector<std::string>()) {
    if (!name.starts_with("cmd-") && !name.starts_with("limited-")) continue;
    if (!remove_cgroup(fmt::format("{}/{}", branch, name))) has_limited |= name.starts_with("limited-");
  }
  return has_limited;
}

// An older release of this agent passed controllers on there. They stay while a command depends on them for its limits.
void hand_back_to_upstream(const std::string& branch) {
  if (!remove_unused_cgroups(branch)) {
    for (const char* controller : {"-cpu", "-memory", "-pids"}) try_set(branch, "cgroup.subtree_control", controller);
  }
}

}  // namespace

Result<CgroupTree> CgroupTree::open(std::string root) {
  struct statfs filesystem{};
  if (::statfs(root.c_str(), &filesystem) < 0) return os_error(errno, "the cgroup root '{}'", root);
  if (filesystem.f_type != CGROUP2_SUPER_MAGIC) {
    return fail(Code::failed_precondition, "'{}' is not in a cgroup2 filesystem", root);
  }
  TRY(step_aside(root));
  pass_on(root, {"cpu", "memory", "pids", "io"});
  for (const char* name : {"/user", "/ptys"}) hand_back_to_upstream(root + name);
  try_set(root + "/envd", "cpu.weight", "1000");
  try_set(root + "/envd", "memory.min", "32M");

  for (const Branch& branch : branches) {
    const std::string path = fmt::format("{}/{}", root, branch.name);
    TRY(make_cgroup(path));
    pass_on(path, {"cpu", "memory", "pids"});
    try_set(path, "cpu.weight", branch.cpu_weight);
    try_set(path, "io.weight", branch.io_weight);
    if (branch.has_memory_cap) try_set(path, "memory.max", std::to_string(workload_memory()));
    remove_unused_cgroups(path);
  }
  TRY_LET(controllers, read_file(root + "/commands/cgroup.subtree_control"));
  CgroupTree tree;
  tree.root_ = std::move(root);
  tree.controllers_ = std::move(controllers);
  // Background children of an earlier run may still hold its names. Not random: early in boot that could block.
  tree.run_id_ = fmt::format("{:x}", to_millis(Clock::now().time_since_epoch()));
  return tree;
}

bool CgroupTree::has_controller(std::string_view name) const {
  const auto names = words(controllers_);
  return std::find(names.begin(), names.end(), name) != names.end();
}

Result<> CgroupTree::check(const Limits& limits) const {
  const auto need = [this](bool asked, std::string_view limit, std::string_view controller) -> Result<> {
    if (!asked || has_controller(controller)) return {};
    return fail(Code::failed_precondition, "limits.{} needs the {} cgroup controller, which {}", limit, controller,
                root_.empty() ? "the agent does not use here: start it with --guest or --cgroup-root"
                              : "is not available under " + root_);
  };
  TRY(need(limits.memory_bytes != 0, "memoryBytes", "memory"));
  TRY(need(limits.cpu_millis != 0, "cpuMillis", "cpu"));
  return need(limits.pids != 0, "pids", "pids");
}

std::string CgroupTree::place_for(const CommandSpec& spec) {
  std::string_view branch = spec.terminal ? "terminals" : "commands";
  if (spec.tag == system_tag) branch = "system";
  return fmt::format("{}/{}/{}-{}-{}", root_, branch, spec.limits.any() ? "limited" : "cmd", run_id_, ++created_);
}

bool CgroupTree::is_limited(std::string_view membership) { return contains(membership, "/limited-"); }

}  // namespace envd::process
