// What a restart of the agent must not forget, in a file under /run for root alone.
#pragma once

#include "agent/sandbox.hpp"

namespace envd::agent {

// Whether /run is in memory. On a disk the token would outlive the machine, and saving it could block the loop.
bool can_keep_state();

Result<> save_state(const Sandbox& sandbox, bool start_command_ran);
// Changes nothing if nothing was saved. A file that cannot be read is an error, lest the agent fall open.
Result<> restore_state(Sandbox& sandbox, bool& start_command_ran);

}  // namespace envd::agent
