// The worker's part in reaching a server, once the bridge has dialled.
#pragma once

#include <memory>
#include <variant>

#include "bridge/egress/worker/certificates.hpp"
#include "bridge/egress/worker/messages.hpp"
#include "rpc/channel.hpp"

namespace envd::egress {

using StreamOrProblem = std::variant<std::unique_ptr<Stream>, Problem>;

// Receives an Upstream message, does the SOCKS handshake if it names a proxy, and verifies TLS against `tls_name`
// unless that is empty. Handshake failures are also reported to the bridge.
Task<StreamOrProblem> receive_upstream(Channel& bridge, Certificates& certificates, std::string tls_name);

Task<> report(Channel& bridge, const Problem& problem);

}  // namespace envd::egress
