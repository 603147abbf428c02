// POST /upgrade/binary
#pragma once

#include "agent/call.hpp"
#include "base/flags.hpp"

namespace envd::agent {

Task<Result<>> upgrade_agent(Call& call);
// In the new binary, which gives the answer.
Task<Result<>> finish_upgrade(Call& call);

// The command by which an agent asks a binary whether it could take over. It changes nothing.
inline constexpr std::string_view check_command = "check-handover";
int check_handover();

}  // namespace envd::agent
