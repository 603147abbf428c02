#include "process/seccomp.hpp"

#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::process {
namespace {

#if defined(__x86_64__)
constexpr std::array<std::uint32_t, 2> sibling_architectures{SCMP_ARCH_X86, SCMP_ARCH_X32};
#elif defined(__aarch64__)
constexpr std::array<std::uint32_t, 1> sibling_architectures{SCMP_ARCH_ARM};
#else
constexpr std::array<std::uint32_t, 0> sibling_architectures{};
#endif

SeccompProfile built_in(std::string_view name) {
  SeccompProfile profile{.otherwise = {"SCMP_ACT_ALLOW"}};
  const auto deny = [&](std::string_view calls, std::vector<SeccompProfile::Condition> when = {}, int error = EPERM) {
    const auto names = words(calls);
    profile.rules.push_back({{names.begin(), names.end()}, {"SCMP_ACT_ERRNO", error}, std::move(when)});
  };
  // io_uring would do any of the rest on the caller's behalf, and so would another process under ptrace.
  deny("io_uring_setup io_uring_enter io_uring_register ptrace process_vm_readv process_vm_writev pidfd_getfd");
  if (name == "no-network") {
    deny("socket socketpair", {{0, "SCMP_CMP_NE", AF_UNIX}});
    return profile;
  }
  deny("socket", {{0, "SCMP_CMP_MASKED_EQ", 0xFFFFFFFF, AF_VSOCK}});  // the kernel ignores the upper half
  deny("mount umount umount2 pivot_root fsopen fsconfig fsmount fspick move_mount open_tree mount_setattr");
  deny("init_module finit_module delete_module bpf kexec_load kexec_file_load reboot swapon swapoff");
  deny("settimeofday stime adjtimex clock_settime clock_settime64 clock_adjtime clock_adjtime64 unshare setns");
  for (const std::uint64_t flag :
       {CLONE_NEWNS, CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC, CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET}) {
    deny("clone", {{0, "SCMP_CMP_MASKED_EQ", flag, flag}});
  }
  deny("clone3", {}, ENOSYS);  // a filter cannot read its flags; this makes libc fall back to clone
  return profile;
}

Result<std::uint32_t> to_action(const SeccompProfile::Action& action) {
  const std::string name = to_upper(action.name);
  if (name == "SCMP_ACT_ALLOW") return SCMP_ACT_ALLOW;
  if (name == "SCMP_ACT_ERRNO") return SCMP_ACT_ERRNO(action.errno_value);
  if (name == "SCMP_ACT_LOG") return SCMP_ACT_LOG;
  if (name == "SCMP_ACT_TRAP") return SCMP_ACT_TRAP;
  if (name == "SCMP_ACT_KILL" || name == "SCMP_ACT_KILL_THREAD") return SCMP_ACT_KILL_THREAD;
  if (name == "SCMP_ACT_KILL_PROCESS") return SCMP_ACT_KILL_PROCESS;
  return fail(Code::invalid_argument, "the action '{}' is not supported", printable(action.name));
}

Result<scmp_arg_cmp> to_comparison(const SeccompProfile::Condition& condition) {
  using Named = std::pair<std::string_view, scmp_compare>;
  for (const auto& [name, comparison] : {Named{"NE", SCMP_CMP_NE},
                                         {"LT", SCMP_CMP_LT},
                                         {"LE", SCMP_CMP_LE},
                                         {"EQ", SCMP_CMP_EQ},
                                         {"GE", SCMP_CMP_GE},
                                         {"GT", SCMP_CMP_GT},
                                         {"MASKED_EQ", SCMP_CMP_MASKED_EQ}}) {
    if (equals_ignoring_case(condition.comparison, fmt::format("SCMP_CMP_{}", name))) {
      return scmp_arg_cmp{condition.argument, comparison, condition.value, condition.value_two};
    }
  }
  return fail(Code::invalid_argument, "the comparison '{}' is not supported", printable(condition.comparison));
}

Result<> add_rule(scmp_filter_ctx context, const SeccompProfile::Rule& rule, std::uint32_t otherwise) {
  TRY_LET(action, to_action(rule.action));
  std::vector<scmp_arg_cmp> comparisons;
  for (const SeccompProfile::Condition& condition : rule.conditions) {
    TRY_LET(comparison, to_comparison(condition));
    comparisons.push_back(comparison);
  }
  if (action == otherwise) return {};  // libseccomp refuses a rule that changes nothing
  for (const std::string& call : rule.calls) {
    const int number = ::seccomp_syscall_resolve_name(call.c_str());
    if (number == __NR_SCMP_ERROR) continue;
    const int status = ::seccomp_rule_add_array(context, action, number, comparisons.size(), comparisons.data());
    if (status < 0) return os_error(-status, "the rule for '{}'", printable(call)).with_code(Code::invalid_argument);
  }
  return {};
}

Result<std::shared_ptr<const Filter>> compile(const SeccompProfile& profile) {
  TRY_LET(otherwise, to_action(profile.otherwise));
  const std::unique_ptr<void, decltype(&::seccomp_release)> context(::seccomp_init(otherwise), ::seccomp_release);
  if (!context) return fail(Code::failed_precondition, "this kernel lacks the action '{}'", profile.otherwise.name);
  for (const std::uint32_t architecture : sibling_architectures) ::seccomp_arch_add(context.get(), architecture);
  for (const SeccompProfile::Rule& rule : profile.rules) TRY(add_rule(context.get(), rule, otherwise));

  const Fd file(::memfd_create("seccomp", MFD_CLOEXEC));
  if (!file) return os_error(errno, "memfd_create");
  if (const int status = ::seccomp_export_bpf(context.get(), file.get())) return os_error(-status, "compile");
  ::lseek(file.get(), 0, SEEK_SET);
  TRY_LET(bytes, read_all(file.get(), BPF_MAXINSNS * sizeof(sock_filter)));
  auto filter = std::make_shared<Filter>(bytes.size() / sizeof(sock_filter));
  std::memcpy(filter->data(), bytes.data(), bytes.size());
  return filter;
}

}  // namespace

bool SeccompProfiles::supported() {
  // A kernel that takes filters gets as far as finding that this one is not there.
  return ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, nullptr, 0, 0) < 0 && errno == EFAULT;
}

Result<> SeccompProfiles::add(const std::string& name, const SeccompProfile& profile) {
  if (compiled_.contains(name)) return fail(Code::already_exists, "there is a seccomp profile '{}' already", name);
  TRY_LET(filter, compile(profile));
  compiled_[name] = std::move(filter);
  return {};
}

Result<> SeccompProfiles::set_floor(const std::string& name) {
  TRY(find(name));
  floor_ = name;
  return {};
}

Result<std::shared_ptr<const Filter>> SeccompProfiles::find(const std::string& name) {
  const auto found = compiled_.find(name);
  if (found == compiled_.end()) {
    return fail(Code::invalid_argument, "unknown seccomp profile '{}'; there are: {}", printable(name),
                join(names(), ", "));
  }
  if (!supported())
    return fail(Code::failed_precondition, "the seccomp profile '{}' needs a kernel with seccomp", name);
  if (!found->second) {
    TRY_LET(filter, compile(built_in(name)));
    found->second = std::move(filter);
  }
  return found->second;
}

Result<Filters> SeccompProfiles::filters_for(const std::string& name) {
  Filters filters;
  for (const std::string& wanted : {floor_, name == floor_ ? "" : name}) {
    if (wanted.empty()) continue;
    TRY_LET(filter, find(wanted));
    filters.push_back(std::move(filter));
  }
  return filters;
}

std::vector<std::string> SeccompProfiles::names() const {
  std::vector<std::string> all;
  all.reserve(compiled_.size());
  for (const auto& [name, filter] : compiled_) all.push_back(name);
  return all;
}

}  // namespace envd::process
