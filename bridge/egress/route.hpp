// Opens the socket for a connection that the policy has allowed.
#pragma once

#include <variant>

#include "bridge/egress/context.hpp"

namespace envd::egress {

struct Route {
  Fd socket;
  Upstream upstream;  // the message for the worker
  Ipv4 address = 0;   // the server's, if known
};

// A name is resolved once, and the address that was checked is the one dialled, which prevents DNS rebinding. A policy
// refusal is a Problem with status 403.
Task<std::variant<Route, Problem>> find_route(SandboxContext& sandbox, Flow flow, Verdict verdict);

// An allowed address for a sandbox's proxy or an image registry, or its name if the host's proxy resolves names.
Task<Result<std::string>> locate_server(const Options& options, HostAndPort server);
// Checks that a sandbox may use this DNS server.
Result<> check_dns_server(const Options& options, Ipv4 server);

}  // namespace envd::egress
