#include "launcher/vsock/confine.hpp"

#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <memory>

namespace envd::vsock {
namespace {

#ifdef ENVD_SANITIZED
constexpr bool is_sanitized = true;
#else
constexpr bool is_sanitized = false;
#endif

// libseccomp leaves out those that this architecture lacks.
constexpr std::array always_allowed{// Waiting. A poll that was stopped by a signal goes on through restart_syscall.
                                    SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait),
                                    SCMP_SYS(epoll_ctl), SCMP_SYS(restart_syscall),
                                    // Sockets, eventfds and the log.
                                    SCMP_SYS(accept4), SCMP_SYS(connect), SCMP_SYS(recvfrom), SCMP_SYS(recvmsg),
                                    SCMP_SYS(sendto), SCMP_SYS(sendmsg), SCMP_SYS(shutdown), SCMP_SYS(read),
                                    SCMP_SYS(write), SCMP_SYS(close), SCMP_SYS(clock_gettime),
                                    // Memory, and leaving.
                                    SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(madvise), SCMP_SYS(exit_group)};

}  // namespace

Result<> confine() {
  if (is_sanitized) return {};
  const std::unique_ptr<void, decltype(&::seccomp_release)> filter(::seccomp_init(SCMP_ACT_KILL_PROCESS),
                                                                   ::seccomp_release);
  if (!filter) return fail(Code::internal, "this kernel lacks seccomp filters");
  int outcome = 0;
  const auto allow = [&](int call, std::initializer_list<scmp_arg_cmp> when = {}) {
    if (outcome == 0) outcome = ::seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, when.size(), when.begin());
  };
  for (const int call : always_allowed) allow(call);
  allow(SCMP_SYS(socket), {{.arg = 0, .op = SCMP_CMP_EQ, .datum_a = AF_UNIX}});
  allow(SCMP_SYS(mmap), {{.arg = 2, .op = SCMP_CMP_MASKED_EQ, .datum_a = PROT_EXEC, .datum_b = 0}});
  if (outcome == 0) outcome = ::seccomp_load(filter.get());
  if (outcome != 0) return os_error(-outcome, "install the seccomp filter");
  return {};
}

}  // namespace envd::vsock
