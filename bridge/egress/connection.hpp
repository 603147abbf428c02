// The bridge's part in one outbound connection: the verdicts, the dialling and the secrets. A worker moves the bytes.
#pragma once

#include <functional>

#include "bridge/egress/context.hpp"
#include "bridge/guest/guest.hpp"

namespace envd::egress {

// Has the agent hand over the connection.
using Acceptor = std::function<Task<Result<bridge::RawLink>>()>;

// Lasts as long as the connection, or until the policy no longer allows it. Cancelling it resets both ends. Gives false
// if the agent still holds the connection, and is to be told to reset it.
Task<bool> serve_connection(SandboxContext& sandbox, Ipv4 address, std::uint16_t port, Acceptor accept);

}  // namespace envd::egress
