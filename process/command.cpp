#include "process/command.hpp"

#include <sys/ioctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "base/blocking.hpp"
#include "process/family.hpp"
#include "process/spawn.hpp"

namespace envd::process {
namespace {

// After the exit, output is read until end-of-file, this much silence or this long, whichever is first. A pipeline's
// tail gets to finish, and a background child cannot keep the command open.
constexpr Duration settle_silence = 250ms;
constexpr Duration settle_limit = 2s;
// How much output is read after the exit regardless of backpressure, so that slow readers cannot use up that time.
constexpr std::size_t settle_allowance = 1 << 20;

Duration to_duration(timeval time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec);
}

Ending to_ending(const Exit& exit, Duration wall) {
  Ending ending{
      .usage = {wall, to_duration(exit.usage.ru_utime), to_duration(exit.usage.ru_stime), exit.usage.ru_maxrss * 1024}};
  if (WIFEXITED(exit.status)) {
    ending.exit_code = WEXITSTATUS(exit.status);
  } else {
    ending.signal = WTERMSIG(exit.status);
    ending.dumped_core = WCOREDUMP(exit.status);
  }
  return ending;
}

struct Launched {
  Ends ends;
  std::shared_ptr<Cgroup> cgroup;
  std::optional<Error> failure;
};

Launched launch_blocking(const CommandSpec& spec, const Filters& filters, const std::string& cgroup_path,
                         Child& child) {
  Launched launched;
  if (!cgroup_path.empty()) {
    auto cgroup = Cgroup::create(cgroup_path, spec.limits);
    if (!cgroup) return {.failure = std::move(cgroup.error())};
    launched.cgroup = std::make_shared<Cgroup>(std::move(*cgroup));
  }
  auto ends = spawn(spec, launched.cgroup ? launched.cgroup->directory() : -1, filters, child.pid);
  if (ends) {
    launched.ends = std::move(*ends);
  } else {
    launched.failure = std::move(ends.error());
  }
  return launched;
}

// A child that hangs before exec, in chdir on a dead mount, can be killed too.
Task<> kill_after(Task<> cause, Child& child) {
  co_await cause;
  while (child.pid == 0) co_await sleep_for(10ms);  // the pool job has not cloned the child yet
  if (!child.exit) ::kill(child.pid, SIGKILL);
  co_await forever();
}

// With no slave open the master reads EIO, though the command may still write to /dev/tty, so keep a slave open.
Fd hold_open(const Stream& terminal) { return Fd(::ioctl(terminal.fd(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)); }

}  // namespace

Command::Command(const CommandSpec& spec, std::uint64_t serial, std::shared_ptr<OutputBudget> budget,
                 Leftovers& leftovers)
    : leftovers_(leftovers),
      serial_(serial),
      invocation_(spec.invocation),
      tag_(spec.tag),
      request_id_(spec.request_id),
      user_name_(spec.user.name),
      has_terminal_(spec.terminal.has_value()),
      deadline_(spec.deadline),
      output_(std::move(budget)) {}

void Command::set_phase(Phase phase) {
  phase_ = phase;
  changed_.notify();
}

Task<Result<>> Command::until_started() {
  while (phase_ == Phase::starting) co_await changed_.wait();
  if (failure_) co_return *failure_;
  co_return {};
}

Task<> Command::until_exited() {
  while (phase_ == Phase::running) co_await changed_.wait();
}

Task<Ending> Command::until_ended() {
  while (!ending_) co_await changed_.wait();
  co_return *ending_;
}

Task<> Command::until_killed() {
  while (!is_killed_) co_await changed_.wait();
}

Task<> Command::until_killed_or_deadline(TimePoint deadline) { return first_of(until_killed(), sleep_until(deadline)); }

Task<> Command::until_reaped() {
  while (!child_->exit) co_await child_->exited.wait();
}

Task<Result<>> Command::launch(CommandSpec spec, Filters filters, std::string cgroup_path,
                               std::shared_ptr<Child> child) {
  child_ = std::move(child);
  since_ = Clock::now();
  auto job = [what = std::move(spec), loaded = std::move(filters), where = std::move(cgroup_path), who = child_] {
    return launch_blocking(what, loaded, where, *who);
  };
  auto launched =
      co_await unless(kill_after(until_killed_or_deadline(deadline_), *child_), blocking(job, Lane::command));
  cgroup_ = std::move(launched->cgroup);
  if (launched->failure) co_return std::move(*launched->failure);

  open_streams(std::move(launched->ends.out), std::move(launched->ends.err), std::move(launched->ends.in));
  pid_ = child_->pid;
  set_phase(Phase::running);
  if (is_killed_) kill();
  co_return {};
}

void Command::open_streams(Fd out, Fd err, Fd in) {
  const auto open = [](Fd& fd) { return fd ? std::make_shared<OutputPipe>(std::move(fd)) : nullptr; };
  sources_[0] = {open(out), has_terminal_ ? Channel::terminal : Channel::out};
  sources_[1] = {open(err), Channel::err};
  if (has_terminal_) input_.open(sources_[0].stream);
  if (in) input_.open(std::make_shared<Stream>(std::move(in)));
}

void Command::release_cgroup() {
  cgroup_after_end_ = cgroup_;
  if (cgroup_) leftovers_.remove_when_empty(std::move(cgroup_));
}

void Command::fail_to_start(Error error) {
  failure_ = std::move(error);
  release_cgroup();
  output_.close();
  set_phase(Phase::failed);
}

Task<> Command::run(Scope timeout_scope) {
  TaskGroup pumps;
  for (Source& source : sources_) pumps.spawn(pump(source));

  if (!exit_) {
    const Fd held_terminal = has_terminal_ && sources_[0].stream ? hold_open(*sources_[0].stream) : Fd();
    const bool in_time = co_await unless(sleep_until(deadline_), until_reaped());
    if (!in_time) {
      std::ignore = signal(SIGKILL, timeout_scope);
      co_await until_reaped();
    }
    exit_ = to_ending(*child_->exit, Clock::now() - since_);
    exit_->timed_out = exit_->signal == SIGKILL && Clock::now() >= deadline_;
    input_.close();
    set_phase(Phase::exited);
  }

  co_await let_output_settle();
  pumps.cancel();
  for (Source& source : sources_) {
    if (source.stream) leftovers_.discard_until_closed(std::move(source.stream));
  }
  if (cgroup_) cgroup_->account(*exit_);
  release_cgroup();
  invocation_ = {};
  invocation_charge_.force(0);
  child_.reset();
  ending_ = std::exchange(exit_, std::nullopt);
  since_ = Clock::now();
  output_.close();
  set_phase(Phase::ended);
}

// On a terminal, EIO is the end of output.
Transfer Command::read_from(Source& source) {
  Transfer got;
  std::string bytes = source.stream->read_piece(got);
  if (!bytes.empty()) {
    output_.append(source.channel, std::move(bytes));
    last_output_ = Clock::now();
  } else if (!got.would_block()) {
    source.stream.reset();
    changed_.notify();
  }
  return got;
}

Task<> Command::pump(Source& source) {
  while (source.stream) {
    // Wait even if more data may be ready: this yields to the readers and to other coroutines.
    co_await source.stream->readable();
    if (!output_.has_room()) co_await output_.until_room();
    if (!source.stream) break;
    if (const Duration pause = OutputPipe::pause_after(read_from(source).bytes); pause > 0s) co_await sleep_for(pause);
  }
}

void Command::read_pending_output() {
  for (Source& source : sources_) {
    if (!source.stream) continue;
    // On a terminal FIONREAD counts only the first buffer, and a background child may write forever, so neither reading
    // that count nor reading until EAGAIN is enough alone.
    const std::size_t most = source.stream->bytes_waiting() + (has_terminal_ ? 2 * OutputLog::usual_piece : 1);
    for (std::size_t taken = 0, got = 1; got > 0 && taken < most; taken += got) got = read_from(source).bytes;
  }
}

Task<> Command::let_output_settle() {
  read_pending_output();
  output_.allow(settle_allowance);
  last_output_ = Clock::now();
  const TimePoint limit = last_output_ + settle_limit;
  while (sources_[0].stream || sources_[1].stream) {
    const TimePoint until = std::min(limit, last_output_ + settle_silence);
    if (Clock::now() >= until) break;
    co_await unless(sleep_until(until), changed_.next());
    if (output_.has_room()) read_pending_output();  // on a busy machine the timer may fire before pump() runs
  }
}

Task<Result<>> Command::write_input(std::string_view bytes, std::string_view request_id) {
  if (phase_ == Phase::running && !input_.stream()) {
    co_return fail(Code::internal, "stdin of process {} is closed or was not enabled", pid_);
  }
  if (has_terminal_) OutputPipe::note_keystroke();
  std::optional<Result<>> written;
  if (phase_ == Phase::running) written = co_await unless(until_exited(), input_.write(bytes, request_id));
  if (!written) co_return fail(Code::internal, "process {} exited before it took the input", pid_);
  if (!*written) co_return written->error().with_context(fmt::format("the input of process {}", pid_));
  co_return {};
}

Result<> Command::close_stdin() {
  if (has_terminal_) return fail(Code::unknown, "process {} has a terminal; send it Ctrl-D (byte 04) instead", pid_);
  input_.close();
  return {};
}

Result<> Command::resize(pty::Size size) {
  if (!has_terminal_) return fail(Code::internal, "process {} has no terminal", pid_);
  return input_.stream() ? pty::resize(input_.stream()->fd(), size) : Result<>();
}

void Command::signal_group(int number) {
  if (has_terminal_ && (number == SIGKILL || number == SIGTERM || number == SIGHUP)) {
    signal_session(pid_, number);  // a shell puts each job in a group of its own
    return;
  }
  const bool is_keyboard_signal = has_terminal_ && (number == SIGINT || number == SIGQUIT || number == SIGTSTP);
  const auto job = is_keyboard_signal && input_.stream() ? pty::foreground_job(input_.stream()->fd()) : std::nullopt;
  ::kill(-job.value_or(pid_), number);
}

void Command::kill() {
  is_killed_ = true;
  changed_.notify();
  std::ignore = signal(SIGKILL, Scope::group);
}

bool Command::has_survivors() const {
  const auto cgroup = cgroup_after_end_.lock();
  return cgroup && cgroup->is_populated();
}

// After reaping, the pid stays reserved while our group or session has members. If a process has that pid now, it has
// been reused.
bool Command::is_pid_reused() const { return child_->exit && (::kill(pid_, 0) == 0 || errno != ESRCH); }

Result<> Command::signal(int number, Scope scope) {
  const auto cgroup = is_running() ? cgroup_ : cgroup_after_end_.lock();
  // signal_all fails when descriptors have run out; fall through so that a timeout still kills what it can.
  if (cgroup && scope == Scope::tree && cgroup->signal_all(number)) return {};
  if (!is_running()) return {};
  if ((child_->exit && scope == Scope::process) || is_pid_reused()) return {};
  if (!child_->exit && ::kill(pid_, 0) < 0) return os_error(errno, "signal process {}", pid_).with_code(Code::internal);
  switch (scope) {
    case Scope::process: ::kill(pid_, number); break;
    case Scope::group: signal_group(number); break;
    case Scope::tree: signal_session_and_descendants(pid_, number); break;
  }
  return {};
}

}  // namespace envd::process
