// DNS through c-ares. The host's resolver settings are read again for each query. Search domains are never used.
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
// Resolves a name, or parses an address. On success there is at least one result.
Task<Result<std::vector<Ipv4>>> addresses_of(std::string host, std::vector<Ipv4> servers = {});

// Whether traffic to the address would be delivered to this host. Returns true if that cannot be determined.
bool is_own_address(Ipv4 address);

}  // namespace envd::egress
