// Runs a program whose only network access is a proxy that enforces the operator's egress rules. Proxy variables alone
// would not do: Go's HTTP client ignores them for loopback addresses, to which a registry could redirect it.
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

#include "base/child.hpp"
#include "base/loop.hpp"
#include "base/utf8.hpp"
#include "bridge/commands/commands.hpp"
#include "bridge/commands/egress_flags.hpp"
#include "bridge/egress/socks_server.hpp"
#include "rpc/socket.hpp"

namespace envd::bridge {
namespace {

// The program has its own network namespace, so this port is always free.
constexpr std::uint16_t proxy_port = 1080;

void print_error(std::string_view message) {
  (void)write_all(STDERR_FILENO, fmt::format("envd-bridge: {}\n", printable(message)));
}

Result<> listen_at(int number) {
  const Fd control(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq loopback{.ifr_ifrn = {"lo"}};
  loopback.ifr_flags = IFF_UP;
  if (::ioctl(control.get(), SIOCSIFFLAGS, &loopback) < 0) return os_error(errno, "bring up loopback");
  TRY_LET(listener, listen_on({.kind = Address::Kind::tcp, .host = "127.0.0.1", .port = proxy_port}));
  ::dup3(listener.get(), number, O_CLOEXEC);
  return {};
}

[[noreturn]] void exec_child(const std::vector<std::string>& command, int listener) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const std::string proxy = fmt::format("socks5://127.0.0.1:{}", proxy_port);
  for (const char* name : {"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"}) ::setenv(name, proxy.c_str(), 1);
  for (const char* name : {"NO_PROXY", "no_proxy", egress_proxy_variable}) ::unsetenv(name);
  const Result<> listening = listen_at(listener);
  if (listening) ::execvp(command[0].c_str(), c_strings(command).data());
  print_error(listening ? os_error(errno, "cannot run '{}'", command[0]).message : listening.error().message);
  ::_exit(127);
}

}  // namespace

Result<> egress_run_command(Arguments arguments) {
  Flags flags;
  EgressFlags egress(flags);
  TRY_LET(command, parse_command(flags, arguments, "egress-run --egress [flags] -- PROGRAM [ARGUMENT...]"));
  if (!command) return {};
  TRY_LET(options, egress.options());
  if (!options.enabled || command->empty()) return fail(Code::invalid_argument, "give --egress, and a program to run");

  // With CLONE_FILES | CLONE_VFORK the child shares our fd table, and we block, until it execs. It replaces this
  // placeholder socket with its listener by dup3.
  Fd listener(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto pid = static_cast<pid_t>(
      ::syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWNET | CLONE_FILES | CLONE_VFORK | SIGCHLD, 0, 0, 0, 0));
  if (pid < 0) return os_error(errno, "cannot make user and network namespaces for '{}'", command->front());
  if (pid == 0) exec_child(*command, listener.get());

  Child child(pid);
  run_loop(first_of(child.exited(), egress::serve_socks(std::move(listener), options, print_error)));
  const int status = child.reap();
  ::_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

}  // namespace envd::bridge
