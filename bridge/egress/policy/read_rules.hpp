// Parses the `rules` of a `network` object. Errors are recorded in that object.
#pragma once

#include "bridge/egress/policy/policy.hpp"

namespace envd::egress {

// E2B's rules, given as an object.
std::map<std::string, Transform, std::less<>> read_transforms(JsonObject& network);
// CubeSandbox's rules, given as an array.
std::vector<RequestRule> read_request_rules(JsonObject& network);

}  // namespace envd::egress
