// Blocking Unix stream sockets. A read or write on one fails with EAGAIN once it has waited for `step_timeout`.
#pragma once

#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "launcher/daemon.hpp"

namespace envd::launcher {

// Fails if the path would not fit a socket's address.
Result<std::string> socket_path(const std::string& directory, std::string_view name);
// Tries until the daemon listens there.
Result<Fd> connect_when_listening(const Daemon& daemon, const std::string& path);

struct SocketPair {
  Fd ours;
  Fd theirs;  // has no timeout
};
Result<SocketPair> make_socket_pair();

// `fd` is sent with the first byte, as SCM_RIGHTS.
Result<> send_with_descriptor(int socket, std::string_view data, int fd);

}  // namespace envd::launcher
