// POST /upgrade/binary
#pragma once

#include "agent/call.hpp"
#include "base/flags.hpp"

namespace envd::agent {

Task<Result<>> upgrade_agent(Call& call);
// Runs in the new binary, and sends the response.
Task<Result<>> finish_upgrade(Call& call);

// The subcommand that an agent runs on a new binary to check that it could take over. It changes nothing.
inline constexpr std::string_view check_command = "check-handover";
int check_handover();

}  // namespace envd::agent
