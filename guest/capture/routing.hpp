// Routes that make every address on the internet a local one, for TCP and for DNS alone. Other traffic still has no
// route, and so fails at once.
#pragma once

#include <netinet/in.h>

#include <set>

#include "base/fd.hpp"

namespace envd::guest {

// Safe to repeat. The guest's own routes come first.
Result<> route_outbound_to_loopback();

bool has_default_route();
bool has_network_device();

Result<std::set<in_addr_t>> own_addresses();
// A netlink socket that becomes readable when the guest's addresses change.
Result<Fd> watch_addresses();

}  // namespace envd::guest
