#include "cli/stdio.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <termios.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/blocking.hpp"
#include "base/buffer.hpp"
#include "base/loop.hpp"
#include "base/utf8.hpp"

namespace envd::cli {
namespace {

std::atomic<int> writes_under_way;

// Whether to retry the call that just failed. On EAGAIN, first waits with poll().
bool should_retry(int fd, short event) {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd wanted{fd, event, 0};
  ::poll(&wanted, 1, -1);
  return true;
}

Result<std::string> read_now(int fd) {
  Buffer buffer;
  while (true) {
    const ssize_t got = ::read(fd, buffer.space().data(), buffer.size());
    if (got >= 0) return std::string(buffer.first(got));
    if (!should_retry(fd, POLLIN)) return os_error(errno, "read");
  }
}

}  // namespace

Result<> write_now(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t written = ::write(fd, data.data(), data.size());
    if (written >= 0) {
      data.remove_prefix(written);
    } else if (!should_retry(fd, POLLOUT)) {
      return os_error(errno, "write to {}", fd == STDERR_FILENO ? "stderr" : "stdout");
    }
  }
  return {};
}

void print(std::string_view text) {
  const auto written = write_now(STDOUT_FILENO, text);
  if (written) return;
  if (written.error().os_error == EPIPE) ::_exit(128 + SIGPIPE);
  note(fmt::format("envd: {}; send the output elsewhere", written.error().message));
  ::_exit(1);
}

void note(std::string_view line) {
  termios mode{};
  const bool is_raw = ::tcgetattr(STDERR_FILENO, &mode) == 0 && !(mode.c_oflag & OPOST);
  static_cast<void>(write_now(STDERR_FILENO, printable(line) + (is_raw ? "\r\n" : "\n")));
}

Task<Result<>> write_to(int fd, std::string data) {
  ++writes_under_way;
  auto job = [fd, bytes = std::move(data)] {
    Result<> outcome = write_now(fd, bytes);
    --writes_under_way;
    return outcome;
  };
  co_return co_await blocking(job, Lane::own_thread);
}

Task<> until_written() {
  while (writes_under_way > 0) co_await sleep_for(1ms);
}

Task<Result<std::string>> read_from(int fd) {
  auto job = [fd] { return read_now(fd); };
  co_return co_await blocking(job, Lane::own_thread);
}

bool is_terminal(int fd) { return ::isatty(fd) == 1; }

bool is_null_device(int fd) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3);
}

}  // namespace envd::cli
