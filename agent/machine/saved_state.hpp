// State that must survive a restart of the agent, in a root-only file under /run.
#pragma once

#include "agent/sandbox.hpp"

namespace envd::agent {

// Whether /run is in memory. On a disk the token would outlive the machine, and saving it could block the loop.
bool can_keep_state();

Result<> save_state(const Sandbox& sandbox, bool start_command_ran);
// Changes nothing if nothing was saved. An unreadable file is an error, so that the agent does not fail open.
Result<> restore_state(Sandbox& sandbox, bool& start_command_ran);

}  // namespace envd::agent
