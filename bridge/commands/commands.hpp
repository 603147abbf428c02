// The commands of envd-bridge. Each takes the words after its name.
#pragma once

#include <string>
#include <string_view>

#include "base/flags.hpp"

namespace envd::bridge {

inline constexpr std::string_view environment_prefix = "ENVD_BRIDGE_";
inline constexpr const char* api_key_variable = "ENVD_BRIDGE_API_KEY";

Result<> serve_command(Arguments arguments);
Result<> reload_command(Arguments arguments);
Result<> upgrade_command(Arguments arguments);
Result<> ls_command(Arguments arguments);
Result<> add_command(Arguments arguments);
Result<> rm_command(Arguments arguments);
Result<> refusals_command(Arguments arguments);
Result<> egress_run_command(Arguments arguments);
// This one takes its name too: `setup` or `doctor`.
Result<> setup_command(Arguments arguments);

// Reads flags and then the environment, and gives the operands. After printing --help it gives nothing.
Result<std::optional<std::vector<std::string>>> parse_command(Flags& flags, Arguments arguments,
                                                              std::string_view usage);
// From the file if one is named, else from the environment.
Result<std::string> read_api_key(const std::string& file);
void print(std::string_view text);

}  // namespace envd::bridge
