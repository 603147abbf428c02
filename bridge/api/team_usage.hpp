#pragma once

#include "bridge/api/call.hpp"

namespace envd::bridge {

// The team's snapshots, templates and volumes, and its sandboxes on the other nodes that answer.
Task<Result<UsedElsewhere>> count_elsewhere(Services& services, std::string team);

}  // namespace envd::bridge
