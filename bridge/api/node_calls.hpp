// Calls about a node as a whole.
#pragma once

#include "bridge/api/call.hpp"

namespace envd::bridge {

// The node is draining for as long as this file exists.
inline std::string draining_file(const std::string& state_directory) { return state_directory + "/draining"; }

// Returns the id of a sandbox on this node that mounts the volume, or an empty string.
std::string sandbox_with_volume(const Fleet& fleet, std::string_view volume_id);

Task<Result<>> answer_inquiry(http::Exchange& exchange, const Services& services);

}  // namespace envd::bridge
