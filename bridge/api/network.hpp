// The rules for outbound traffic in a call's body.
#pragma once

#include <optional>
#include <string>

#include "bridge/api/call.hpp"

namespace envd::bridge {

// Reads the rules from `network`, which may be the body itself. The internet access flag may be in either object, in
// either spelling. Returns nullopt if the body does not mention rules; an empty `network` means no rules.
Task<Result<std::optional<NetworkRules>>> read_network_rules(Call& call, JsonObject network);

// Chooses the rules for a sandbox whose snapshot or template has the rules `origin`: `wanted`, or `origin` if `wanted`
// restricts nothing. Fails with a conflict if `wanted` may allow something that `origin` denies.
Result<NetworkRules> inherit_rules(const NetworkRules& origin, const NetworkRules& wanted);

}  // namespace envd::bridge
