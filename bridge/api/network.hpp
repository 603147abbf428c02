// The rules for outbound traffic in a call's body.
#pragma once

#include <optional>
#include <string>

#include "bridge/api/call.hpp"

namespace envd::bridge {

// From `network`, which may be the body itself. The switch for the internet may be in either, in either spelling.
// Nothing if the body says nothing of them; an empty `network` says that there are none.
Task<Result<std::optional<NetworkRules>>> read_network_rules(Call& call, JsonObject network);

// The rules of a sandbox whose snapshot or template has those of `origin`: the wanted ones, unless they restrict
// nothing. It is a conflict if they may allow what the origin's do not.
Result<NetworkRules> inherit_rules(const NetworkRules& origin, const NetworkRules& wanted);

}  // namespace envd::bridge
