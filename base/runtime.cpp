#include "base/runtime.hpp"

#include <malloc.h>

#include <algorithm>
#include <csignal>

#include "base/loop.hpp"
#include "base/task_group.hpp"

namespace envd {
namespace {

bool release_is_due = false;

Task<> release_memory_later() {
  co_await sleep_for(1s);
  release_is_due = false;
  release_memory();
}

}  // namespace

void prepare_process() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    // PID 1 may have no /dev yet; any descriptor will do to keep sockets off these numbers.
    if (::fcntl(fd, F_GETFD) < 0 && ::open("/dev/null", O_RDWR) < 0) ::open("/", O_RDONLY);
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // an inherited SIG_IGN would discard exit statuses
  ::mallopt(M_ARENA_MAX, 1);
  // Transfer buffers are allocated and freed around every wait, so keep them on the heap; anything larger is mmapped.
  ::mallopt(M_MMAP_THRESHOLD, 512 << 10);
  ::mallopt(M_TRIM_THRESHOLD, 2 << 20);
}

rlimit raise_descriptor_limit() {
  static const rlimit original = [] {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    // The kernel gives PID 1 a hard limit of 4,096, which root may lift.
    const rlim_t wanted = std::max<rlim_t>(limit.rlim_max, 65536);
    const rlimit lifted{wanted, wanted};
    const rlimit to_hard{limit.rlim_max, limit.rlim_max};
    if (::setrlimit(RLIMIT_NOFILE, &lifted) < 0) ::setrlimit(RLIMIT_NOFILE, &to_hard);
    return limit;
  }();
  return original;
}

void release_memory() { ::malloc_trim(0); }

void release_memory_soon() {
  if (!std::exchange(release_is_due, true)) spawn(release_memory_later());
}

}  // namespace envd
