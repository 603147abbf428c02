// --shared-dir, --peers and the flags that go with them.
#pragma once

#include "bridge/commands/serve_options.hpp"

namespace envd::bridge {

void add_cluster_flags(Flags& flags, ClusterOptions& cluster);
// Once the flags are parsed: checks them, and fills in the node's name.
Result<> complete_cluster_options(ServeOptions& options);
// Where other nodes reach this one. `listeners` are the addresses that it has bound.
Result<Address> own_address(const ClusterOptions& cluster, const std::vector<Address>& listeners);

}  // namespace envd::bridge
