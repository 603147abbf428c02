#pragma once

#include <netinet/in.h>

#include <optional>
#include <string_view>

#include "base/result.hpp"

namespace envd::guest {

struct InterfaceAddress {
  in_addr address;
  in_addr netmask;
};

// "10.0.2.15/24".
Result<InterfaceAddress> parse_interface_address(std::string_view text);
// "10.0.2.2".
Result<in_addr> parse_ipv4(std::string_view text);

// Fails with ENODEV while there is no such interface.
Result<> bring_up(std::string_view interface, const std::optional<InterfaceAddress>& address = {});
Result<> add_default_route(in_addr gateway);

}  // namespace envd::guest
