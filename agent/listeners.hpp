#pragma once

#include <string>
#include <vector>

#include "agent/agent.hpp"

namespace envd::agent {

// Serves a socket unit's listeners and those of --listen. With no --listen it adds the default one of each kind that
// the unit lacks. Fills `agent.listeners` and `agent.socket_files`.
Result<> listen_everywhere(Agent& agent, std::vector<Fd> activated);
Result<> serve_on(Agent& agent, Fd socket);

}  // namespace envd::agent
