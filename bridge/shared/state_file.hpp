// Converts a record to and from the JSON of a state file, which also holds the format's `version`.
#pragma once

#include "rpc/json_object.hpp"

namespace envd {

// Keys may be added within a version, and unknown ones are ignored.
inline constexpr std::int64_t format_version = 1;

std::string write_state_file(MessageRef record);
// A file of a later version is `unimplemented`; any other error means damage.
Result<> read_state_file(std::string_view text, MessageRef record);

}  // namespace envd
