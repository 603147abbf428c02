// The code port, where SDKs expect a separate server that checks no token. By default nothing listens there.
#pragma once

#include <cstdint>
#include <memory>

#include "agent/call.hpp"

namespace envd::agent {

inline constexpr std::uint16_t code_port = 49999;

// Serves the code routes inside an already authenticated tunnel, until the tunnel closes.
Task<> serve_code_tunnel(Call& call, std::unique_ptr<Stream> tunnel, std::optional<http::SavedConnection> adopted = {});
// The server of --code-listen, or null. Peers inside the guest need the token there: a confined command could
// otherwise run unconfined code.
std::unique_ptr<http::Server> make_code_server(Agent& agent);
Result<> listen_for_code(Agent& agent);
Result<> serve_code_on(Agent& agent, Fd socket);

}  // namespace envd::agent
