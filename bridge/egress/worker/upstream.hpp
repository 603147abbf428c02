// The worker's part in reaching a server, once the bridge has dialled.
#pragma once

#include <memory>
#include <variant>

#include "bridge/egress/worker/certificates.hpp"
#include "bridge/egress/worker/messages.hpp"
#include "rpc/channel.hpp"

namespace envd::egress {

using StreamOrProblem = std::variant<std::unique_ptr<Stream>, Problem>;

// Waits for an Upstream, goes through its proxy, and verifies TLS with `tls_name` unless that is empty. A problem that
// the bridge does not know of is reported to it.
Task<StreamOrProblem> receive_upstream(Channel& bridge, Certificates& certificates, std::string tls_name);

Task<> report(Channel& bridge, const Problem& problem);

}  // namespace envd::egress
