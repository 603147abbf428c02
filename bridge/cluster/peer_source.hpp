// Reads the list of live nodes, from a file that Nomad renders or from a Kubernetes headless Service's DNS name.
#pragma once

#include <set>
#include <string>

#include "rpc/address.hpp"

namespace envd::bridge {

// IP:PORT, with or without tcp:// in front.
Result<Address> parse_node_address(std::string_view text);

// `source` is a file with an address on each line, or dns://NAME[:PORT]. Gives addresses as Address::to_string does.
// Blocks.
Result<std::set<std::string>> list_peers(const std::string& source, std::uint32_t default_port);

}  // namespace envd::bridge
