#include "base/child.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "base/blocking.hpp"
#include "base/fd.hpp"
#include "base/text.hpp"

namespace envd {

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(),
                         [](const std::string& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

Result<std::vector<std::string>> read_process_strings(std::string_view file) {
  TRY_LET(text, read_file(fmt::format("/proc/self/{}", file)));
  std::vector<std::string_view> pieces = split(text, '\0');
  pieces.pop_back();  // what follows the last NUL
  return std::vector<std::string>(pieces.begin(), pieces.end());
}

Result<pid_t> start_child(const std::string& program, const std::vector<std::string>& argv, char* const* environment,
                          std::span<const int> descriptors) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int number = 0; const int fd : descriptors) posix_spawn_file_actions_adddup2(&actions, fd, number++);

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
  const int error = ::posix_spawnp(&pid, program.c_str(), &actions, &attributes, c_strings(argv).data(), environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return os_error(error, "cannot run '{}'", program).with_code(Code::internal);
  return pid;
}

Child::~Child() {
  if (pid_ == 0) return;
  kill();
  in_background([pid = pid_] { ::waitpid(pid, nullptr, 0); });
}

void Child::kill() const { ::kill(-pid_, SIGKILL); }

Task<> Child::exited() const {
  auto job = [pid = pid_] {
    siginfo_t info{};
    while (::waitid(P_PID, pid, &info, WEXITED | WNOWAIT) < 0 && errno == EINTR) continue;
  };
  co_await blocking(job, Lane::own_thread);
}

int Child::reap() {
  int status = 0;
  ::waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

}  // namespace envd
