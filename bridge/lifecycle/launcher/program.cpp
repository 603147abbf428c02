#include "bridge/lifecycle/launcher/program.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/blocking.hpp"
#include "base/stream.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t most_output = 1 << 20;
constexpr std::size_t kept_of_errors = 4096;
constexpr Duration time_to_die = 5s;

Result<pid_t> start(std::string& program, std::string& argument, const std::array<Fd, 3>& stdio) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int fd = 0; fd < 3; ++fd) posix_spawn_file_actions_adddup2(&actions, stdio.at(fd).get(), fd);

  sigset_t none;
  sigset_t all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const std::array<char*, 3> argv = {program.data(), argument.data(), nullptr};
  const int error = ::posix_spawnp(&pid, program.c_str(), &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return os_error(error, "cannot run '{}'", program).with_code(Code::internal);
  return pid;
}

// A process that has not been reaped, so that its id still names its group.
class Child {
 public:
  explicit Child(pid_t pid) : pid_(pid) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ == 0) return;
    kill();
    in_background([pid = pid_] { ::waitpid(pid, nullptr, 0); });
  }

  void kill() const { ::kill(-pid_, SIGKILL); }

  Task<> exited() const {
    auto job = [pid = pid_] {
      siginfo_t info{};
      while (::waitid(P_PID, pid, &info, WEXITED | WNOWAIT) < 0 && errno == EINTR) continue;
    };
    co_await blocking(job, Lane::own_thread);
  }

  int reap() {
    int status = 0;
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    return status;
  }

 private:
  pid_t pid_;
};

// Appends what can be read without waiting, up to a bound. Gives whether the pipe is still open.
bool collect(Stream& pipe, std::string& text) {
  std::array<char, 4096> buffer;
  while (text.size() <= most_output) {
    const Transfer got = pipe.try_read(buffer);
    if (got.bytes == 0) return got.would_block();
    text.append(buffer.data(), got.bytes);
  }
  return true;
}

void keep_end(std::string& text) { text.erase(0, text.size() - std::min(text.size(), kept_of_errors)); }

Task<> until_too_much(Stream& pipe, std::string& text) {
  while (collect(pipe, text)) {
    if (text.size() > most_output) co_return;
    co_await pipe.readable();
  }
  co_await forever();
}

Task<> follow_errors(Stream& pipe, std::string& text) {
  while (collect(pipe, text)) {
    keep_end(text);
    co_await pipe.readable();
  }
  co_await forever();
}

}  // namespace

Task<Result<ProgramOutput>> run_program(std::string program, std::string argument, Fd input, Duration limit) {
  CO_TRY_LET(out_pipe, make_pipe());
  CO_TRY_LET(err_pipe, make_pipe());
  std::array<Fd, 3> stdio = {std::move(input), std::move(out_pipe.write), std::move(err_pipe.write)};
  auto job = [program, argument, fds = std::move(stdio)]() mutable { return start(program, argument, fds); };
  CO_TRY_LET(pid, co_await blocking(job));
  Child child(pid);

  Stream out(std::move(out_pipe.read));
  Stream err(std::move(err_pipe.read));
  ProgramOutput output;
  Task<> overflow = first_of(until_too_much(out, output.out), follow_errors(err, output.err));
  const bool exited = co_await unless(first_of(std::move(overflow), sleep_for(limit)), child.exited());
  if (!exited) {
    // The caller will clean up after it, and must not race with it.
    child.kill();
    co_await within(time_to_die, child.exited());
  }
  collect(out, output.out);
  collect(err, output.err);
  keep_end(output.err);
  if (output.out.size() > most_output) co_return fail(Code::internal, "it printed more than {} bytes", most_output);
  if (!exited) co_return fail(Code::deadline_exceeded, "it did not finish in {} ms", to_millis(limit));
  output.wait_status = child.reap();
  co_return std::move(output);
}

}  // namespace envd::bridge
