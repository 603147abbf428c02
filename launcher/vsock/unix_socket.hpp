// Unix stream sockets by path. None of these blocks, nor do the sockets that they give.
#pragma once

#include <string>

#include "base/fd.hpp"

namespace envd::vsock {

// Replaces a socket that is at `path` already, but no other kind of file.
Result<Fd> listen_at(const std::string& path);
// Fails if the listener's backlog is full.
Result<Fd> connect_to(const std::string& path);

}  // namespace envd::vsock
