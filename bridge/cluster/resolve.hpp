#pragma once

#include <string_view>
#include <vector>

#include "rpc/address.hpp"

namespace envd::bridge {

// The addresses of HOST[:PORT], by the system's resolver. Blocks.
Result<std::vector<Address>> resolve(std::string_view authority, std::uint32_t default_port);

}  // namespace envd::bridge
