#include "guest/systemd.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdlib>

#include "base/log.hpp"
#include "base/text.hpp"

namespace envd::guest {
namespace {

constexpr int first_activated_fd = 3;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

int socket_option(int fd, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  ::getsockopt(fd, SOL_SOCKET, option, &value, &size);
  return value;
}

}  // namespace

Result<std::vector<Fd>> take_activated_sockets() {
  const bool for_us = parse_integer<pid_t>(variable("LISTEN_PID")) == ::getpid();
  const int count = for_us ? parse_integer<int>(variable("LISTEN_FDS")).value_or(0) : 0;
  for (const char* name : {"LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"}) ::unsetenv(name);

  std::vector<Fd> sockets;
  for (int fd = first_activated_fd; fd - first_activated_fd < count; ++fd) {
    if (!socket_option(fd, SO_ACCEPTCONN) || socket_option(fd, SO_TYPE) != SOCK_STREAM) {
      return fail(Code::invalid_argument, "descriptor {} of LISTEN_FDS is not a listener; use ListenStream=", fd);
    }
    ::fcntl(fd, F_SETFD, FD_CLOEXEC);
    sockets.emplace_back(fd);
  }
  return sockets;
}

void notify_service_manager(std::string_view state) {
  const std::string_view path = variable("NOTIFY_SOCKET");
  if (path.empty()) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = path.copy(address.sun_path, sizeof address.sun_path);
  if (path.starts_with('@')) address.sun_path[0] = '\0';  // an abstract name
  const Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length);
  if (!socket ||
      ::sendto(socket.get(), state.data(), state.size(), 0, reinterpret_cast<sockaddr*>(&address), size) < 0) {
    log::warn("cannot notify the service manager", {{"error", os_error(errno, "send to '{}'", path).message}});
  }
}

}  // namespace envd::guest
