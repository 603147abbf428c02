// The bridge's part in a guest's DNS: the verdict, and the look-up.
#pragma once

#include "bridge/egress/context.hpp"

namespace envd::egress {

// Answers a worker's questions until it gives its answer for the guest, or closes the channel, which gives nothing.
Task<std::string> answer_questions(SandboxContext& sandbox, Channel& worker);

}  // namespace envd::egress
