// Guest ports that the bridge handles specially.
#pragma once

#include <cstdint>
#include <vector>

namespace envd::bridge {

inline constexpr std::uint16_t agent_port = 49983;
inline constexpr std::uint16_t code_port = 49999;

using Ports = std::vector<std::uint32_t>;  // sorted

}  // namespace envd::bridge
