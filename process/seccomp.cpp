#include "process/seccomp.hpp"

#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstddef>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::process {
namespace {

constexpr unsigned argument_count = 6;
constexpr int largest_errno = 4094;  // the largest that libseccomp accepts

struct Architecture {
  std::string_view name;
  std::uint32_t token;
};

#if defined(__x86_64__)
constexpr std::array<Architecture, 2> sibling_architectures{
    {{"SCMP_ARCH_X86", SCMP_ARCH_X86}, {"SCMP_ARCH_X32", SCMP_ARCH_X32}}};
#elif defined(__aarch64__)
constexpr std::array<Architecture, 1> sibling_architectures{{{"SCMP_ARCH_ARM", SCMP_ARCH_ARM}}};
#else
constexpr std::array<Architecture, 0> sibling_architectures{};
#endif

SeccompProfile built_in(std::string_view name) {
  SeccompProfile profile{.otherwise = {"SCMP_ACT_ALLOW"}};
  const auto deny = [&](std::string_view calls, std::vector<SeccompProfile::Condition> when = {}, int error = EPERM) {
    const auto names = words(calls);
    profile.rules.push_back({{names.begin(), names.end()}, {"SCMP_ACT_ERRNO", error}, std::move(when)});
  };
  // io_uring, or another process under ptrace, could make any of the calls denied below on the caller's behalf.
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
  if (name == "SCMP_ACT_ERRNO") {
    if (action.errno_value >= 0 && action.errno_value <= largest_errno) return SCMP_ACT_ERRNO(action.errno_value);
    return fail(Code::invalid_argument, "the errno {} is not from 0 to {}", action.errno_value, largest_errno);
  }
  if (name == "SCMP_ACT_TRACE") return SCMP_ACT_TRACE(action.errno_value);
  if (name == "SCMP_ACT_LOG") return SCMP_ACT_LOG;
  if (name == "SCMP_ACT_TRAP") return SCMP_ACT_TRAP;
  if (name == "SCMP_ACT_KILL" || name == "SCMP_ACT_KILL_THREAD") return SCMP_ACT_KILL_THREAD;
  if (name == "SCMP_ACT_KILL_PROCESS") return SCMP_ACT_KILL_PROCESS;
  return fail(Code::invalid_argument, "the action '{}' is not supported", printable(action.name));
}

Result<scmp_arg_cmp> to_comparison(const SeccompProfile::Condition& condition) {
  if (condition.argument >= argument_count) {
    return fail(Code::invalid_argument, "the index {} is not from 0 to {}", condition.argument, argument_count - 1);
  }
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

Result<unsigned> to_flag(std::string_view name) {
  if (equals_ignoring_case(name, "SECCOMP_FILTER_FLAG_LOG")) return SECCOMP_FILTER_FLAG_LOG;
  if (equals_ignoring_case(name, "SECCOMP_FILTER_FLAG_SPEC_ALLOW")) return SECCOMP_FILTER_FLAG_SPEC_ALLOW;
  // No-ops here: a new command has one thread, and no filter has a listener to wait for.
  if (equals_ignoring_case(name, "SECCOMP_FILTER_FLAG_TSYNC")) return 0U;
  if (equals_ignoring_case(name, "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV")) return 0U;
  return fail(Code::invalid_argument, "the flag '{}' is not supported", printable(name));
}

Result<> add_rule(scmp_filter_ctx context, const SeccompProfile::Rule& rule, std::uint32_t otherwise) {
  TRY_LET(action, to_action(rule.action));
  std::vector<scmp_arg_cmp> comparisons;
  std::bitset<argument_count> compared;
  for (const SeccompProfile::Condition& condition : rule.conditions) {
    TRY_LET(comparison, to_comparison(condition));
    comparisons.push_back(comparison);
    compared.set(comparison.arg);
  }
  if (action == otherwise) return {};  // libseccomp refuses a rule that changes nothing

  // libseccomp compares an argument once in a rule. Given more, runc makes each condition a rule of its own.
  const bool separately = compared.count() < comparisons.size();
  const std::size_t rule_count = separately ? comparisons.size() : 1;
  const std::size_t per_rule = separately ? 1 : comparisons.size();
  for (const std::string& call : rule.calls) {
    const int number = ::seccomp_syscall_resolve_name(call.c_str());
    if (number == __NR_SCMP_ERROR) continue;
    for (std::size_t i = 0; i < rule_count; ++i) {
      const int status = ::seccomp_rule_add_array(context, action, number, per_rule, comparisons.data() + i);
      if (status == -EEXIST) return fail(Code::invalid_argument, "two rules for '{}' contradict each other", call);
      if (status < 0) return os_error(-status, "the rule for '{}'", call).with_code(Code::invalid_argument);
    }
  }
  return {};
}

// Emits the BPF program's prefix: ENOSYS for calls newer than any that the profile names, as under runc. The profile's
// author could not have listed them, and libc falls back to an older call only after that error.
void refuse_newer_calls(const SeccompProfile& profile, std::uint32_t architecture, std::vector<sock_filter>& program) {
  int newest = -1;
  for (const SeccompProfile::Rule& rule : profile.rules) {
    for (const std::string& call : rule.calls) {
      newest = std::max(newest, ::seccomp_syscall_resolve_name_arch(architecture, call.c_str()));
    }
  }
  if (newest < 0) return;
  constexpr std::uint32_t first_x32_call = 0x40000000;  // the kernel reports those as calls of x86-64
  program.insert(program.end(), {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, architecture, 0, 4),
                                 BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                 BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, first_x32_call, 2, 0),
                                 BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, static_cast<std::uint32_t>(newest), 0, 1),
                                 BPF_STMT(BPF_RET | BPF_K, SCMP_ACT_ERRNO(ENOSYS))});
}

bool is_refusal(std::uint32_t action) {
  const std::uint32_t kind = action & SECCOMP_RET_ACTION_FULL;
  return kind != SECCOMP_RET_ALLOW && kind != SECCOMP_RET_LOG && kind != SECCOMP_RET_TRACE;
}

bool covers(const SeccompProfile& profile, const Architecture& architecture) {
  const auto is_it = [&](const std::string& name) { return equals_ignoring_case(name, architecture.name); };
  return !profile.architectures || std::ranges::any_of(*profile.architectures, is_it);
}

Result<> append_program(scmp_filter_ctx context, std::vector<sock_filter>& program) {
  const Fd file(::memfd_create("seccomp", MFD_CLOEXEC));
  if (!file) return os_error(errno, "memfd_create");
  if (const int status = ::seccomp_export_bpf(context, file.get())) return os_error(-status, "compile");
  const std::size_t start = program.size();
  const std::size_t size = start + ::lseek(file.get(), 0, SEEK_CUR) / sizeof(sock_filter);
  if (size > BPF_MAXINSNS) {
    return fail(Code::invalid_argument, "it makes {} instructions, and the kernel takes {}", size, BPF_MAXINSNS);
  }
  program.resize(size);
  const ssize_t got = ::pread(file.get(), &program[start], (size - start) * sizeof(sock_filter), 0);
  if (got < 0) return os_error(errno, "read the compiled filter");
  return {};
}

Result<std::shared_ptr<const Filter>> compile(const SeccompProfile& profile) {
  auto filter = std::make_shared<Filter>();
  for (const std::string& name : profile.flags) {
    TRY_LET(flag, to_flag(name));
    filter->flags |= flag;
  }
  TRY_LET(otherwise, to_action(profile.otherwise));
  const std::unique_ptr<void, decltype(&::seccomp_release)> context(::seccomp_init(otherwise), ::seccomp_release);
  if (!context) return fail(Code::failed_precondition, "this kernel lacks the action '{}'", profile.otherwise.name);

  std::vector<std::uint32_t> architectures{::seccomp_arch_native()};
  for (const Architecture& sibling : sibling_architectures) {
    if (!covers(profile, sibling)) continue;
    ::seccomp_arch_add(context.get(), sibling.token);
    architectures.push_back(sibling.token);
  }
  for (const SeccompProfile::Rule& rule : profile.rules) TRY(add_rule(context.get(), rule, otherwise));
  if (is_refusal(otherwise)) {
    const auto names_exec = [](const SeccompProfile::Rule& rule) {
      return std::ranges::count(rule.calls, "execve") > 0;
    };
    filter->allows_exec = std::ranges::any_of(profile.rules, names_exec);
    for (const std::uint32_t architecture : architectures) refuse_newer_calls(profile, architecture, filter->program);
  }
  TRY(append_program(context.get(), filter->program));
  return filter;
}

}  // namespace

bool SeccompProfiles::supported() {
  // A kernel that supports filters fails with EFAULT on the null program.
  return ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, nullptr, 0, 0) < 0 && errno == EFAULT;
}

Result<> SeccompProfiles::add(const std::string& name, const SeccompProfile& profile) {
  if (compiled_.contains(name)) return fail(Code::already_exists, "there is a seccomp profile '{}' already", name);
  TRY_LET(filter, compile(profile));
  compiled_[name] = std::move(filter);
  return {};
}

Result<> SeccompProfiles::set_base_profile(const std::string& name) {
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
  if (found->second->allows_exec) return found->second;
  return fail(Code::invalid_argument, "no command can start under the seccomp profile '{}': it does not allow execve",
              name);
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
