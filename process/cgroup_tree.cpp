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

// Weights and caps are best effort: a kernel may lack any controller.
void try_set(const std::string& cgroup, std::string_view file, std::string_view value) {
  std::ignore = write_control(fmt::format("{}/{}", cgroup, file), value);
}

Result<> make_cgroup(const std::string& path) {
  if (::mkdir(path.c_str(), 0755) < 0 && errno != EEXIST) return os_error(errno, "create the cgroup '{}'", path);
  return {};
}

// The machine's memory, less a reserve for the agent and the kernel.
std::uint64_t workload_memory() {
  const std::uint64_t total = machine_memory();
  return total - std::min<std::uint64_t>(total / 8, 128 << 20);
}

// Moves the agent from `root` to a leaf. A cgroup that holds processes cannot enable controllers for its children, and
// a leaf gives the agent its own CPU weight and memory reserve.
Result<> move_agent_to_leaf(const std::string& root) {
  TRY_LET(members, read_file(root + "/cgroup.procs"));
  const auto pids = lines(members);
  if (std::find(pids.begin(), pids.end(), std::to_string(::getpid())) == pids.end()) return {};
  TRY(make_cgroup(root + "/envd"));
  return write_control(root + "/envd/cgroup.procs", "0");
}

void enable_controllers(const std::string& cgroup, std::initializer_list<std::string_view> controllers) {
  for (const std::string_view controller : controllers) {
    const auto enabled = write_control(cgroup + "/cgroup.subtree_control", fmt::format("+{}", controller));
    if (enabled || enabled.error().os_error == ENOENT || enabled.error().os_error == EINVAL) continue;  // unavailable
    log::warn("commands cannot be limited by this controller",
              {{"controller", controller}, {"error", enabled.error().message}});
  }
}

// Returns whether a cgroup with limits is still in use.
bool remove_unused_cgroups(const std::string& branch) {
  bool has_limited = false;
  const auto names = list_names(branch);
  for (const std::string& name : names ? *names : std::vector<std::string>()) {
    if (!name.starts_with("cmd-") && !name.starts_with("limited-")) continue;
    if (!remove_cgroup(fmt::format("{}/{}", branch, name))) has_limited |= name.starts_with("limited-");
  }
  return has_limited;
}

// Disables the controllers that an older release of this agent enabled in one of E2B's cgroups, unless a command still
// depends on them for its limits.
void disable_old_controllers(const std::string& branch) {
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
  TRY(move_agent_to_leaf(root));
  enable_controllers(root, {"cpu", "memory", "pids", "io"});
  for (const char* name : {"/user", "/ptys"}) disable_old_controllers(root + name);
  try_set(root + "/envd", "cpu.weight", "1000");
  try_set(root + "/envd", "memory.min", "32M");

  for (const Branch& branch : branches) {
    const std::string path = fmt::format("{}/{}", root, branch.name);
    TRY(make_cgroup(path));
    enable_controllers(path, {"cpu", "memory", "pids"});
    try_set(path, "cpu.weight", branch.cpu_weight);
    try_set(path, "io.weight", branch.io_weight);
    if (branch.has_memory_cap) try_set(path, "memory.max", std::to_string(workload_memory()));
    remove_unused_cgroups(path);
  }
  TRY_LET(controllers, read_file(root + "/commands/cgroup.subtree_control"));
  CgroupTree tree;
  tree.root_ = std::move(root);
  tree.controllers_ = std::move(controllers);
  // Cgroups of an earlier run may still be in use, so names must differ. Not random: getrandom may block early in boot.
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
