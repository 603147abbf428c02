// Firecracker and Cloud Hypervisor offer a guest's vsock ports on one Unix socket. The host sends "CONNECT <port>\n",
// the VMM answers "OK <its own port>\n", and the rest is the stream.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/stream.hpp"

namespace envd {

// Whether `received`, at most one line, is a complete "OK <port>" reply. False if more bytes are needed.
Result<bool> is_hvsock_acceptance(std::string_view received);

// Leaves unread what the guest sent after the answer.
Task<Result<>> hvsock_handshake(Stream& stream, std::uint32_t port);

}  // namespace envd
