#pragma once

#include <string>
#include <vector>

#include "agent/agent.hpp"

namespace envd::agent {

// Serves the listeners from systemd socket activation and those of --listen. With no --listen, it adds the default
// listener of each kind that systemd did not pass. Fills `agent.listeners` and `agent.socket_files`.
Result<> listen_everywhere(Agent& agent, std::vector<Fd> activated);
Result<> serve_on(Agent& agent, Fd socket);

}  // namespace envd::agent
