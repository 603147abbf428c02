#include "launcher/vsock/unix_socket.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

namespace envd::vsock {
namespace {

// `attach` is bind or connect.
Result<Fd> open_socket(const std::string& path, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return os_error(ENAMETOOLONG, "{}", path);
  path.copy(address.sun_path, path.size());
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket || attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
    return os_error(errno, "{}", path);
  }
  return socket;
}

}  // namespace

Result<Fd> listen_at(const std::string& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) ::unlink(path.c_str());
  auto socket = open_socket(path, ::bind);
  if (!socket) return socket.error().with_context("listen");
  if (::listen(socket->get(), SOMAXCONN) < 0) return os_error(errno, "listen: {}", path);
  return socket;
}

Result<Fd> connect_to(const std::string& path) { return open_socket(path, ::connect); }

}  // namespace envd::vsock
