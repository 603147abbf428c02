#include "launcher/unix_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include "launcher/files.hpp"
#include "launcher/process.hpp"

namespace envd::launcher {
namespace {

constexpr std::size_t longest_path = sizeof(sockaddr_un::sun_path) - 1;

void set_timeouts(const Fd& socket) {
  const timeval limit{.tv_sec = step_timeout.count()};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    ::setsockopt(socket.get(), SOL_SOCKET, option, &limit, sizeof limit);
}

Result<Fd> connect_to(const std::string& path) {
  if (path.size() > longest_path) return os_error(ENAMETOOLONG, "connect to '{}'", path);
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket) return os_error(errno, "create a socket");
  set_timeouts(socket);
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, longest_path);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
    return os_error(errno, "connect to '{}'", path);
  }
  return socket;
}

}  // namespace

Result<std::string> socket_path(const std::string& directory, std::string_view name) {
  std::string path = path_in(directory, name);
  if (path.size() <= longest_path) return path;
  return fail(Code::internal, "{} is too long for a socket; shorten ENVD_LAUNCHER_STATE", path);
}

Result<Fd> connect_when_listening(const Daemon& daemon, const std::string& path) {
  Result<Fd> socket = Fd();
  TRY(daemon.wait_until("listen", [&]() -> Result<bool> {
    socket = connect_to(path);
    if (socket) return true;
    if (socket.error().os_error == ENOENT || socket.error().os_error == ECONNREFUSED) return false;
    return socket.error();
  }));
  return socket;
}

Result<SocketPair> make_socket_pair() {
  TRY_LET(ends, socket_pair(SOCK_STREAM));
  SocketPair pair{std::move(ends[0]), std::move(ends[1])};
  set_timeouts(pair.ours);
  return pair;
}

Result<> send_with_descriptor(int socket, std::string_view data, int fd) {
  iovec bytes{const_cast<char*>(data.data()), data.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof fd)> control{};
  const msghdr message{
      .msg_iov = &bytes, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof fd);
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  const ssize_t sent = ::sendmsg(socket, &message, 0);
  if (sent < 0) return os_error(errno, "send");
  return write_all(socket, data.substr(sent));
}

}  // namespace envd::launcher
