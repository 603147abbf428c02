// Commands that the agent starts for itself. They are listed, and their output is held, like any other.
#pragma once

#include <string>
#include <vector>

#include "agent/agent.hpp"

namespace envd::agent {

// As root, in /, with the standard PATH and no other variable.
process::CommandSpec root_command(std::string program, std::vector<std::string> args);
Task<Result<process::Ending>> run_to_end(Agent& agent, process::CommandSpec spec);

}  // namespace envd::agent
