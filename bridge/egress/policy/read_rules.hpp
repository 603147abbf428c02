// The `rules` of a `network` object. Mistakes are recorded in it.
#pragma once

#include "bridge/egress/policy/policy.hpp"

namespace envd::egress {

// E2B's, which are an object.
std::map<std::string, Transform, std::less<>> read_transforms(JsonObject& network);
// CubeSandbox's, which are an array.
std::vector<RequestRule> read_request_rules(JsonObject& network);

}  // namespace envd::egress
