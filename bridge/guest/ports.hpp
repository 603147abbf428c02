// The guest's ports that the bridge treats apart.
#pragma once

#include <cstdint>
#include <optional>
#include <set>

#include "rpc/json_object.hpp"

namespace envd::bridge {

inline constexpr std::uint16_t agent_port = 49983;
inline constexpr std::uint16_t code_port = 49999;

using Ports = std::set<std::uint16_t>;

// The member `httpsPorts`, as the API and state files both have it. An empty one is not written.
std::optional<Ports> read_https_ports(JsonObject& object);
void write_https_ports(JsonWriter& json, const Ports& ports);

}  // namespace envd::bridge
