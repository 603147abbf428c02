// DNS through c-ares, with the host's settings as they are at each query. A name is never searched for in other
// domains.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/task.hpp"
#include "bridge/egress/policy/addresses.hpp"
#include "bridge/egress/worker/messages.hpp"

namespace envd::egress {

// With no `servers`, it asks the host's hosts file and then the host's resolvers.
Task<Resolution> resolve(std::string name, unsigned type, std::vector<Ipv4> servers);
// For a name or an address. There is at least one.
Task<Result<std::vector<Ipv4>>> addresses_of(std::string host, std::vector<Ipv4> servers = {});

// Whether traffic for the address would stay on this host. When that cannot be told, it is taken to.
bool is_own_address(Ipv4 address);

}  // namespace envd::egress
