#include "launcher/vsock/confine.hpp"

#include <sys/socket.h>

#include "base/syscall_filter.hpp"

namespace envd::vsock {

Result<> confine() {
  if (is_sanitized) return {};
  SyscallFilter filter(SCMP_ACT_KILL_PROCESS);
  // Waiting. A poll that was stopped by a signal goes on through restart_syscall.
  filter.allow({SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_ctl),
                SCMP_SYS(restart_syscall)});
  // Sockets, eventfds and the log.
  filter.allow({SCMP_SYS(accept4), SCMP_SYS(connect), SCMP_SYS(recvfrom), SCMP_SYS(recvmsg), SCMP_SYS(sendto),
                SCMP_SYS(sendmsg), SCMP_SYS(shutdown), SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(close),
                SCMP_SYS(clock_gettime)});
  filter.allow_if(SCMP_SYS(socket), 0, AF_UNIX);
  // Memory, and exit.
  filter.allow({SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(madvise), SCMP_SYS(exit_group)});
  return filter.install();
}

}  // namespace envd::vsock
