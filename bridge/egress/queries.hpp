// The bridge's side of a guest's DNS: the policy check and the look-up.
#pragma once

#include "bridge/egress/context.hpp"

namespace envd::egress {

// Resolves a worker's questions until it sends the DNS response for the guest, and returns that. Returns an empty
// string if the worker closes the channel.
Task<std::string> answer_questions(SandboxContext& sandbox, Channel& worker);

}  // namespace envd::egress
