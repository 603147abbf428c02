// From a verdict that allows a connection to a socket that leads there.
#pragma once

#include <variant>

#include "bridge/egress/context.hpp"

namespace envd::egress {

struct Route {
  Fd socket;
  Upstream upstream;  // what the worker needs to know of it
  Ipv4 address = 0;   // of the server, where that is known
};

// A name is resolved once, and the very address that has been judged is the one that is dialled. A problem has the
// status 403 if it is a refusal.
Task<std::variant<Route, Problem>> find_route(SandboxContext& sandbox, Flow flow, Verdict verdict);

// The address at which a sandbox's proxy or a registry may be dialled, or its name where the host resolves none.
Task<Result<std::string>> locate_server(const Options& options, HostAndPort server);
// Whether a sandbox may have this resolver.
Result<> check_dns_server(const Options& options, Ipv4 server);

}  // namespace envd::egress
