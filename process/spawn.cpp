#include "process/spawn.hpp"

#include <sched.h>
#include <sys/syscall.h>

#include <csignal>

#include "base/runtime.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "process/child.hpp"
#include "process/login_shell.hpp"
#include "process/low_descriptors.hpp"

namespace envd::process {
namespace {

Inheritance read_inheritance() {
  Inheritance inheritance{.descriptor_limit = raise_descriptor_limit()};
  for (int signal = 1; signal <= 64; ++signal) {
    struct sigaction action{};
    // sigaction fails for the two signals that libc reserves, so treat those as ignored.
    if (::sigaction(signal, nullptr, &action) < 0 || action.sa_handler == SIG_IGN) {
      inheritance.ignored_signals |= std::uint64_t{1} << (signal - 1);
    }
  }
  const auto score = read_file("/proc/self/oom_score_adj");
  inheritance.oom_protection = score && score->starts_with('-');
  constexpr long real_time_io = 1;
  const int policy = ::sched_getscheduler(0);
  inheritance.priority = ::getpriority(PRIO_PROCESS, 0) < 0 || policy == SCHED_FIFO || policy == SCHED_RR ||
                         ::syscall(SYS_ioprio_get, 1, 0) >> 13 == real_time_io;
  return inheritance;
}

struct Descriptors {
  Ends ours;
  std::vector<Fd> theirs;
  std::vector<int> numbered;  // indexed by descriptor number in the child
};

Result<Descriptors> open_descriptors(const CommandSpec& spec) {
  Descriptors made;
  const auto give = [&](Fd fd, bool is_ours_to_give) {
    // Without the chown, the user could not open /dev/stdout or their own terminal by path.
    if (is_ours_to_give && spec.user.uid != ::geteuid()) std::ignore = ::fchown(fd.get(), spec.user.uid, -1);
    made.numbered.push_back(fd.get());
    made.theirs.push_back(std::move(fd));
  };
  if (spec.terminal) {
    TRY_LET(terminal, pty::open_terminal(*spec.terminal));
    made.ours.out = std::move(terminal.master);
    give(std::move(terminal.slave), true);
    made.numbered.assign(3, made.theirs[0].get());
  } else {
    if (spec.has_stdin) {
      TRY_LET(in, make_pipe());
      made.ours.in = std::move(in.write);
      give(std::move(in.read), true);
    } else {
      TRY_LET(nothing, open_at(AT_FDCWD, "/dev/null", O_RDONLY));
      give(std::move(nothing), false);
    }
    for (Fd* end : {&made.ours.out, &made.ours.err}) {
      TRY_LET(pipe, make_pipe());
      *end = std::move(pipe.read);
      give(std::move(pipe.write), true);
    }
  }
  for (const Fd& extra : spec.extra_fds) made.numbered.push_back(extra.get());
  return made;
}

std::vector<std::string> search_paths(const std::string& program, const Environment& env) {
  const auto path = env.find("PATH");
  std::vector<std::string> paths;
  for (const std::string_view directory :
       split(path == env.end() ? "/usr/bin:/bin" : std::string_view(path->second), ':')) {
    paths.push_back(fmt::format("{}/{}", directory.empty() ? "." : directory, program));
  }
  return paths;
}

// Appends pointers to the strings, and the null that ends them.
std::vector<const char*> pointers(const std::vector<std::string>& strings, std::vector<const char*> first = {}) {
  for (const std::string& text : strings) first.push_back(text.c_str());
  first.push_back(nullptr);
  return first;
}

Error explain(Step step, int error, const CommandSpec& spec) {
  switch (step) {
    case Step::directory:
      if (error == ENOENT && spec.invocation.cwd.value_or("").empty()) {
        return fail(Code::invalid_argument, "cwd '{}' does not exist; it is the default for '{}', so give another",
                    spec.directory, spec.user.name);
      }
      if (error == ENOENT) return fail(Code::invalid_argument, "cwd '{}' does not exist", spec.directory);
      return os_error(error, "cwd '{}'", spec.directory).with_code(Code::invalid_argument);
    case Step::exec:
      return fail(Code::invalid_argument,
                  "run '{}': argument list too long; Linux takes {} KiB in one argument or variable, and {} KiB in all",
                  spec.invocation.program, 32 * ::getpagesize() / 1024, ::sysconf(_SC_ARG_MAX) / 1024);
    case Step::user: return os_error(error, "become the user '{}'", spec.user.name);
    case Step::seccomp: return os_error(error, "load the seccomp profile").with_code(Code::failed_precondition);
    case Step::cgroup: return os_error(error, "join the command's cgroup").with_code(Code::internal);
    case Step::terminal: return os_error(error, "take the terminal").with_code(Code::internal);
    default: return os_error(error, "set up the process").with_code(Code::internal);
  }
}

}  // namespace

Result<Ends> spawn(const CommandSpec& spec, int cgroup, const Filters& filters, std::atomic<pid_t>& pid) {
  static const Inheritance inheritance = read_inheritance();
  TRY_LET(descriptors, open_descriptors(spec));

  Environment env = spec.invocation.env;
  env.insert(spec.base_env.begin(), spec.base_env.end());
  const std::string program = adapt_login_shell(spec.invocation, env);
  std::vector<std::string> variables;
  for (const auto& [name, value] : env) variables.push_back(fmt::format("{}={}", name, value));
  const std::string shown_name = printable(program);
  const bool is_path = contains(program, "/");
  const std::vector<std::string> found = is_path ? std::vector<std::string>() : search_paths(program, env);
  const auto paths = is_path ? pointers({}, {program.c_str()}) : pointers(found);
  const auto envp = pointers(variables);
  auto argv = pointers(spec.invocation.args, {nullptr, program.c_str()});
  std::vector<FilterPlan> programs;
  for (const auto& filter : filters) {
    const auto size = static_cast<unsigned short>(filter->program.size());
    programs.push_back({{size, const_cast<sock_filter*>(filter->program.data())}, filter->flags});
  }

  // In a user namespace that denies setgroups, a root command keeps the agent's ids and groups.
  static const bool may_set_groups = [] {
    const auto policy = read_file("/proc/self/setgroups");
    return !policy || !policy->starts_with("deny");
  }();
  const LowDescriptors low(descriptors.numbered);
  const bool are_low = !low.numbers().empty();
  ChildPlan plan{.paths = paths.data(),
                 .argv = argv.data() + 1,
                 .envp = envp.data(),
                 .shown_name = shown_name.c_str(),
                 .directory = spec.directory.c_str(),
                 .descriptors = are_low ? low.numbers() : descriptors.numbered,
                 .has_low_descriptors = are_low,
                 .has_terminal = spec.terminal.has_value(),
                 .changes_user = ::geteuid() == 0 && (may_set_groups || spec.user.uid != 0),
                 .uid = spec.user.uid,
                 .gid = spec.user.gid,
                 .groups = spec.user.groups,
                 .cgroup = cgroup,
                 .filters = programs,
                 .inheritance = inheritance};
  if (const int error = clone_and_exec(plan, pid)) {
    const Error failure = os_error(error, "create a process");
    return error == EAGAIN || error == ENOMEM ? failure.with_code(Code::resource_exhausted) : failure;
  }
  if (plan.failed_step != Step::none) return explain(plan.failed_step, plan.failed_errno, spec);
  return std::move(descriptors.ours);
}

}  // namespace envd::process
