#pragma once

#include "bridge/api/call.hpp"

namespace envd::bridge {

// Sums the resources of the team's snapshots, templates and volumes, and of its sandboxes on other reachable nodes.
Task<Result<UsedElsewhere>> count_elsewhere(Services& services, std::string team);

}  // namespace envd::bridge
