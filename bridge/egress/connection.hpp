// The bridge's side of one outbound connection: it applies the policy, dials, and supplies secrets. A worker process
// relays the bytes.
#pragma once

#include <functional>

#include "bridge/egress/context.hpp"
#include "bridge/guest/guest.hpp"

namespace envd::egress {

// Has the agent hand over the connection.
using Acceptor = std::function<Task<Result<bridge::RawLink>>()>;

// Runs until the connection ends or the policy no longer allows it. Cancelling it resets both ends. Returns false if
// the agent still holds the connection, in which case the caller must tell the agent to reset it.
Task<bool> serve_connection(SandboxContext& sandbox, Ipv4 address, std::uint16_t port, Acceptor accept);

}  // namespace envd::egress
