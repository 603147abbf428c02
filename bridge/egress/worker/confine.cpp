#include "bridge/egress/worker/confine.hpp"

#include <sys/ioctl.h>
#include <sys/resource.h>

#include "base/fd.hpp"
#include "base/syscall_filter.hpp"

namespace envd::egress {

Result<> confine() {
  if (is_sanitized) return {};
  constexpr rlimit memory{256 << 20, 256 << 20};
  constexpr rlimit no_core{0, 0};
  TRY_LET(nowhere, open_at(AT_FDCWD, "/dev/null", O_WRONLY));
  if (::setrlimit(RLIMIT_DATA, &memory) < 0 || ::setrlimit(RLIMIT_CORE, &no_core) < 0)
    return os_error(errno, "setrlimit");

  // Fail with EPERM instead of killing the process, since libc and OpenSSL sometimes probe for optional files.
  SyscallFilter filter(SCMP_ACT_ERRNO(EPERM));
  // Waiting.
  filter.allow({SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_ctl),
                SCMP_SYS(timerfd_settime), SCMP_SYS(futex), SCMP_SYS(restart_syscall)});
  // Sockets.
  filter.allow({SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(recvmsg), SCMP_SYS(shutdown),
                SCMP_SYS(close), SCMP_SYS(dup3)});
  filter.allow({SCMP_SYS(pipe2), SCMP_SYS(splice)});
  filter.allow_if(SCMP_SYS(fcntl), 1, F_SETPIPE_SZ);
  filter.allow_if(SCMP_SYS(ioctl), 1, FIONBIO);
  filter.allow_if(SCMP_SYS(fcntl), 1, F_DUPFD_CLOEXEC);
  filter.allow_if(SCMP_SYS(prlimit64), 2, 0);  // reading a limit
  // TLS.
  filter.allow(
      {SCMP_SYS(getrandom), SCMP_SYS(getpid), SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(time)});
  // Memory and exit.
  filter.allow({SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(exit_group)});
  TRY(filter.install());
  if (::dup3(nowhere.get(), STDERR_FILENO, 0) < 0) return os_error(errno, "close the log");
  return {};
}

}  // namespace envd::egress
