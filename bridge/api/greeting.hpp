#pragma once

#include <string>
#include <string_view>

#include "bridge/guest.hpp"
#include "bridge/record.hpp"

namespace envd::bridge {

// Waits for the agent, then sends it /init: the record's token and settings, the time, and fresh entropy.
// `previous_token` is the one that it may hold now. Gives the agent's version; an error names the stage that failed.
Task<Result<std::string>> greet(Guest& guest, const SandboxRecord& record, std::string_view previous_token,
                                Duration limit);

}  // namespace envd::bridge
