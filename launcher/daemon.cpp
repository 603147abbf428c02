#include "launcher/daemon.hpp"

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/text.hpp"
#include "launcher/files.hpp"
#include "launcher/process.hpp"

namespace envd::launcher {
namespace {

constexpr std::size_t quoted_of_log = 1000;

// "PID START-TIME BOOT-ID". Unlike a pid, it is never reused for another process, even after a reboot.
std::optional<std::string> identity_of(pid_t pid) {
  static const auto boot = read_file("/proc/sys/kernel/random/boot_id");
  const auto status = process_status(pid);
  if (!status || !boot) return std::nullopt;
  return fmt::format("{} {} {}", pid, status->start_time, trim(*boot));
}

void reset_signals() {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace

std::string Daemon::record_path() const { return path_in(directory_, name_ + ".pid"); }

std::string Daemon::log_path() const { return path_in(directory_, name_ + ".log"); }

// Runs in the child, and returns only on failure. A launcher has one thread, so the child may allocate.
Error Daemon::exec(const std::string& program, const DaemonSpec& spec) const {
  // The child writes its own pid file, and shares the sandbox's lock until exec. So `kill` finds it no matter when the
  // bridge kills this launcher.
  const auto identity = identity_of(::getpid());
  if (!identity) return fail(Code::internal, "cannot read /proc");
  TRY(write_file(record_path(), *identity));
  TRY_LET(log, create_file(log_path()));
  TRY_LET(null, open_at(AT_FDCWD, "/dev/null", O_RDONLY));
  if (::setsid() < 0 || ::chdir(directory_.c_str()) < 0 ||
      ::dup2(spec.input >= 0 ? spec.input : null.get(), STDIN_FILENO) < 0 ||
      ::dup2(spec.output >= 0 ? spec.output : log.get(), STDOUT_FILENO) < 0 || ::dup2(log.get(), STDERR_FILENO) < 0 ||
      (spec.adopts_orphans && ::prctl(PR_SET_CHILD_SUBREAPER, 1UL) < 0)) {
    return os_error(errno, "prepare to run '{}'", program);
  }
  for (const int fd : spec.inherited) ::fcntl(fd, F_SETFD, 0);
  for (const std::string& variable : spec.variables) ::putenv(const_cast<char*>(variable.c_str()));
  reset_signals();
  ::execv(program.c_str(), c_strings(spec.command).data());
  return os_error(errno, "run '{}'", program);
}

Result<> Daemon::start(const DaemonSpec& spec) const {
  const auto program = find_program(spec.command.front());
  if (!program) return fail(Code::internal, "{} is not installed", spec.command.front());
  TRY_LET(report, make_pipe());
  const pid_t child = ::fork();
  if (child < 0) return os_error(errno, "fork");
  if (child == 0) {
    std::ignore = write_all(report.write.get(), exec(*program, spec).message);
    ::_exit(127);
  }
  report.write = Fd();
  TRY_LET(failure, read_all(report.read.get(), 1 << 16));
  if (!failure.empty()) return Error(Code::internal, failure);
  return {};
}

Result<> Daemon::kill() const {
  const auto running = pid();
  return running ? kill_and_wait(*running) : Result<>();
}

bool Daemon::was_started() const { return exists(record_path()); }

std::optional<pid_t> Daemon::pid() const {
  const auto record = read_file(record_path());
  if (!record) return std::nullopt;
  const auto recorded = parse_integer<pid_t>(cut(*record, ' ').first);
  return recorded && identity_of(*recorded) == *record ? recorded : std::nullopt;
}

Result<pid_t> Daemon::live_pid() const {
  if (const auto running = pid()) return *running;
  return Error(Code::internal, exit_reason());
}

bool Daemon::is_stopped() const {
  const auto running = pid();
  const auto status = running ? process_status(*running) : std::nullopt;
  return status && status->stopped;
}

std::string Daemon::exit_reason() const {
  const std::string said(trim(read_tail(log_path(), quoted_of_log)));
  return fmt::format("{} has exited{}{}", name_, said.empty() ? "" : ": ", said);
}

Result<> Daemon::stop() const {
  TRY_LET(running, live_pid());
  if (::kill(running, SIGSTOP) < 0) return os_error(errno, "stop {}", name_);
  return wait_until("stop", [this] { return is_stopped(); });
}

Result<> Daemon::resume() const {
  TRY_LET(running, live_pid());
  if (::kill(running, SIGCONT) < 0) return os_error(errno, "resume {}", name_);
  return {};
}

Result<> Daemon::wait_until(std::string_view doing, const std::function<Result<bool>()>& ready) const {
  const TimePoint start = Clock::now();
  while (true) {
    TRY_LET(done, ready());
    if (done) return {};
    TRY(live_pid());
    const Duration waited = Clock::now() - start;
    if (waited > step_timeout)
      return fail(Code::internal, "{} took over {} s to {}", name_, step_timeout.count(), doing);
    // Back off: an agent listens within a millisecond, but QEMU may take seconds.
    ::usleep(std::clamp<Duration>(waited / 32, 100us, 10ms) / 1us);
  }
}

bool Daemon::exits_within(Duration limit) const {
  const auto running = pid();
  return !running || wait_for_exit(*running, limit);
}

}  // namespace envd::launcher
