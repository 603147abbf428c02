#include "process/child.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/close_range.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "process/low_descriptors.hpp"

// The sanitizers do not track the child's stack. The child uses syscall() throughout, to avoid their interceptors and
// because libc's wrappers may take locks or, like setuid, signal the parent's threads.
#ifdef ENVD_THREAD_SANITIZER
#define CHILD_CODE [[clang::disable_sanitizer_instrumentation]]
// TSan treats every call of clone as a fork, but does not intercept glibc's alias __clone.
extern "C" int __clone(int (*)(void*), void*, int, void*, ...);
#define clone __clone
#else
#define CHILD_CODE [[gnu::no_sanitize_address]]
#endif

namespace envd::process {
namespace {

constexpr int first_free_descriptor = 8;

CHILD_CODE [[noreturn]] void leave(int code) {
  ::syscall(SYS_exit_group, code);
  __builtin_trap();  // reached if a seccomp profile denies exit_group
}

CHILD_CODE void require(bool succeeded, ChildPlan& plan, Step step) {
  if (succeeded) return;
  plan.failed_errno = errno;
  plan.failed_step = step;
  leave(125);
}

CHILD_CODE bool write_control(int directory, const char* path, const char* text) {
  const long file = ::syscall(SYS_openat, directory, path, O_WRONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool written = ::syscall(SYS_write, file, text, std::strlen(text)) > 0;
  ::syscall(SYS_close, file);  // the descriptor table may still be shared with the agent
  return written;
}

CHILD_CODE void reset_inherited(const Inheritance& inheritance) {
  if (inheritance.oom_protection) write_control(AT_FDCWD, "/proc/self/oom_score_adj", "100");
  if (inheritance.priority) {
    const sched_param ordinary{};
    ::syscall(SYS_sched_setscheduler, 0, SCHED_OTHER, &ordinary);
    ::syscall(SYS_setpriority, PRIO_PROCESS, 0, 0);
    ::syscall(SYS_ioprio_set, 1, 0, 0);  // this process, no class
  }
  const std::array<std::uint64_t, 4> default_action{};
  for (int signal = 1; signal <= 64; ++signal) {
    if (inheritance.ignored_signals >> (signal - 1) & 1)
      ::syscall(SYS_rt_sigaction, signal, &default_action, nullptr, 8);
  }
}

// For kernels before 5.9. Trying every number up to a raised limit would take longer than the command.
CHILD_CODE void close_listed_descriptors(int first) {
  const long directory = ::syscall(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  constexpr std::size_t size_at = 16;
  constexpr std::size_t name_at = 19;
  std::array<char, 2048> records;
  for (long size = 0; (size = ::syscall(SYS_getdents64, directory, records.data(), records.size())) > 0;) {
    std::uint16_t record_size = 0;
    for (const char* record = records.data(); record < records.data() + size; record += record_size) {
      std::memcpy(&record_size, record + size_at, sizeof record_size);
      int fd = 0;
      for (const char* digit = record + name_at; *digit >= '0'; ++digit) fd = fd * 10 + (*digit - '0');
      if (fd >= first && fd != directory) ::syscall(SYS_close, fd);
    }
  }
}

CHILD_CODE bool install_descriptors(std::span<const int> sources) {
  const int count = static_cast<int>(sources.size());
  std::array<long, first_free_descriptor> safe{};
  for (int i = 0; i < count; ++i) {  // move low sources first, or a dup3 could overwrite a later source
    safe[i] = sources[i] < count ? ::syscall(SYS_fcntl, sources[i], F_DUPFD, first_free_descriptor) : sources[i];
  }
  for (int i = 0; i < count; ++i) {
    if (::syscall(SYS_dup3, safe[i], i, 0) < 0) return false;
  }
  // Now rather than at exec: if chdir hangs, this child must not keep other commands' pipes open.
  if (::syscall(SYS_close_range, count, ~0U, 0) < 0) close_listed_descriptors(count);
  return true;
}

CHILD_CODE bool set_ids(const ChildPlan& plan) {
  return ::syscall(SYS_setgroups, plan.groups.size(), plan.groups.data()) == 0 &&
         ::syscall(SYS_setresgid, plan.gid, plan.gid, plan.gid) == 0 &&
         ::syscall(SYS_setresuid, plan.uid, plan.uid, plan.uid) == 0;
}

// Keeps one harmless capability permitted but not effective; exec drops it. The rest must go, since under no_new_privs
// a program can still gain those of its file capabilities that were permitted before exec.
CHILD_CODE bool keep_one_capability() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  if (::syscall(SYS_capget, &header, sets.data()) < 0) return false;
  sets[0].effective = sets[1].effective = 0;
  sets[1].permitted &= CAP_TO_MASK(CAP_WAKE_ALARM);
  sets[0].permitted &= sets[1].permitted != 0 ? 0 : CAP_TO_MASK(CAP_AUDIT_WRITE) | CAP_TO_MASK(CAP_KILL);
  return ::syscall(SYS_capset, &header, sets.data()) == 0;
}

CHILD_CODE [[noreturn]] void exit_on_signal(int signal) { leave(128 + signal); }

// Exec restores the default actions.
CHILD_CODE void catch_core_signals() {
  constexpr unsigned long has_restorer = 0x04000000;  // x86-64 demands one, though this handler never returns
  const struct {
    void (*handler)(int) = exit_on_signal;
    unsigned long flags = has_restorer;
    void (*restorer)(int) = exit_on_signal;
    std::uint64_t mask = ~std::uint64_t{0};
  } action;
  for (const int signal : {SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS}) {
    ::syscall(SYS_rt_sigaction, signal, &action, nullptr, sizeof action.mask);
  }
}

// From here to exec, a process of the user's shares the agent's memory, which holds the token. Each change of ids, in
// any thread or child, resets that memory's dumpable flag to fs.suid_dumpable, so the flag alone cannot protect it. But
// ptrace is denied if the target has a capability that the tracer lacks, and a caught signal dumps no core.
CHILD_CODE bool become_user(const ChildPlan& plan) {
  if (plan.uid == 0) return set_ids(plan);
  catch_core_signals();
  ::syscall(SYS_prctl, PR_SET_KEEPCAPS, 1, 0, 0, 0);
  return set_ids(plan) && ::syscall(SYS_prctl, PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && keep_one_capability();
}

CHILD_CODE bool load_filter(const FilterPlan& filter) {
  if (::syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return false;
  // Use seccomp(2) only when there are flags, since an already loaded filter may deny it.
  if (filter.flags != 0) return ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, filter.flags, &filter.program) == 0;
  return ::syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter.program, 0, 0) == 0;
}

// A shell runs a file with no #! as a script, unless it looks like a program for another machine.
CHILD_CODE bool looks_like_text(const char* path) {
  std::array<char, 80> start{};
  const long file = ::syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  const long size = ::syscall(SYS_read, file, start.data(), start.size());
  return size >= 0 && std::memchr(start.data(), '\0', size) == nullptr;
}

// Execs each path in turn. Returns the errno that best explains why none ran.
CHILD_CODE int try_each_path(const ChildPlan& plan) {
  int reason = ENOENT;
  for (const char* const* path = plan.paths; *path; ++path) {
    ::syscall(SYS_execve, *path, plan.argv, plan.envp);
    const int error = errno;
    if (error == ENOEXEC && looks_like_text(*path)) {
      plan.argv[-1] = "/bin/sh";
      plan.argv[0] = *path;
      ::syscall(SYS_execve, plan.argv[-1], plan.argv - 1, plan.envp);
    }
    // EACCES from a PATH directory that the user cannot search counts as not found.
    const bool searching = *path != plan.argv[0];
    if (error == EACCES && (!searching || ::syscall(SYS_faccessat, AT_FDCWD, *path, F_OK) == 0)) reason = error;
    if (error != EACCES && error != ENOENT && error != ENOTDIR) return error;
  }
  return reason;
}

// execve also fails with ENOENT for an existing file whose interpreter or loader is missing.
CHILD_CODE const char* why_missing(const ChildPlan& plan) {
  for (const char* const* path = plan.paths; *path; ++path) {
    if (::syscall(SYS_faccessat, AT_FDCWD, *path, F_OK) != 0) continue;
    return looks_like_text(*path) ? "the interpreter on its #! line is not found, or that line ends in CRLF"
                                  : "its dynamic loader is not found; was it built for another libc?";
  }
  return "not found";
}

CHILD_CODE void print_exec_error(const char* program, const char* reason) {
  const auto text = [](const char* part) { return iovec{const_cast<char*>(part), std::strlen(part)}; };
  // Truncated to fit the pipe's buffer: the agent does not read the pipe until this child has exited.
  const iovec name{const_cast<char*>(program), ::strnlen(program, 1024)};
  const std::array parts{text("envd: "), name, text(": "), text(reason), text("\n")};
  ::syscall(SYS_writev, STDERR_FILENO, parts.data(), parts.size());
}

CHILD_CODE int run_child(void* argument) {
  ChildPlan& plan = *static_cast<ChildPlan*>(argument);
  if (plan.joins_cgroup_itself) require(write_control(plan.cgroup, "cgroup.procs", "0"), plan, Step::cgroup);
  if (plan.has_low_descriptors) {
    require(::syscall(SYS_close_range, LowDescriptors::limit, ~0U, CLOSE_RANGE_UNSHARE) == 0, plan, Step::descriptors);
  }
  require(::syscall(SYS_setsid) >= 0, plan, Step::session);
  reset_inherited(plan.inheritance);
  require(install_descriptors(plan.descriptors), plan, Step::descriptors);
  ::syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, &plan.inheritance.descriptor_limit, nullptr);
  if (plan.has_terminal) require(::syscall(SYS_ioctl, STDIN_FILENO, TIOCSCTTY, 0) == 0, plan, Step::terminal);
  if (plan.changes_user) require(become_user(plan), plan, Step::user);
  require(::syscall(SYS_chdir, plan.directory) == 0, plan, Step::directory);
  const std::uint64_t no_signals = 0;
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, nullptr, sizeof no_signals);
  for (const FilterPlan& filter : plan.filters) require(load_filter(filter), plan, Step::seccomp);

  errno = try_each_path(plan);
  require(errno != E2BIG, plan, Step::exec);
  const bool missing = errno == ENOENT;
  const char* reason = ::strerrordesc_np(errno);
  print_exec_error(plan.shown_name, missing || !reason ? why_missing(plan) : reason);
  leave(missing ? 127 : 126);
}

// glibc has no clone3. The child starts on an empty stack, so it must call run_child without returning from anything.
long clone3(clone_args& arguments, ChildPlan& plan) {
#if defined(__x86_64__)
  long result = SYS_clone3;
  asm volatile(
      "syscall\n\t"
      "test %%rax, %%rax\n\t"
      "jnz 1f\n\t"
      "mov %[plan], %%rdi\n\t"
      "call *%[entry]\n"
      "1:"
      : "+a"(result)
      : "D"(&arguments), "S"(sizeof arguments), [plan] "d"(&plan), [entry] "b"(&run_child)
      : "rcx", "r11", "memory", "cc");
  return result;
#elif defined(__aarch64__)
  register long result asm("x0") = reinterpret_cast<long>(&arguments);
  register long size asm("x1") = sizeof arguments;
  register long number asm("x8") = SYS_clone3;
  register ChildPlan* argument asm("x2") = &plan;
  register auto entry asm("x3") = &run_child;
  asm volatile(
      "svc 0\n\t"
      "cbnz x0, 1f\n\t"
      "mov x0, x2\n\t"
      "blr x3\n"
      "1:"
      : "+r"(result)
      : "r"(size), "r"(number), "r"(argument), "r"(entry)
      : "memory");
  return result;
#else
  return -ENOSYS;
#endif
}

}  // namespace

CHILD_CODE int clone_and_exec(ChildPlan& plan, std::atomic<pid_t>& pid) {
  // This thread sleeps while the child runs, so the child may borrow from its stack.
  alignas(16) std::array<char, 32 << 10> stack;
  const unsigned flags = CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | (plan.has_low_descriptors ? CLONE_FILES : 0);
  if (plan.cgroup >= 0) {
    // CLONE_INTO_CGROUP is far faster than migrating to the cgroup, which takes a global kernel lock.
    clone_args arguments{.flags = flags | CLONE_INTO_CGROUP,
                         .parent_tid = reinterpret_cast<std::uintptr_t>(&pid),
                         .exit_signal = SIGCHLD,
                         .stack = reinterpret_cast<std::uintptr_t>(stack.data()),
                         .stack_size = stack.size(),
                         .cgroup = static_cast<std::uint64_t>(plan.cgroup)};
    const long result = clone3(arguments, plan);
    if (result > 0) return 0;
    if (result != -ENOSYS && result != -E2BIG && result != -EINVAL && result != -EPERM)
      return static_cast<int>(-result);
    plan.joins_cgroup_itself = true;  // before Linux 5.7
  }
  char* const top = stack.data() + stack.size();
  int created = ::clone(run_child, top, static_cast<int>(flags | SIGCHLD), &plan, &pid);
  if (created < 0 && errno == EINVAL) {  // qemu-user shares descriptors only between threads
    created = ::clone(run_child, top, static_cast<int>((flags & ~CLONE_FILES) | SIGCHLD), &plan, &pid);
  }
  if (created < 0) return errno;
  pid = created;  // an emulator may ignore CLONE_PARENT_SETTID
  return 0;
}

}  // namespace envd::process
