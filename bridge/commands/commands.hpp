// The commands of envd-bridge. Each takes the words after its name.
#pragma once

#include <string>
#include <string_view>

#include "base/flags.hpp"
#include "bridge/teams/keys.hpp"

namespace envd::bridge {

inline constexpr std::string_view environment_prefix = "ENVD_BRIDGE_";
inline constexpr const char* api_key_variable = "ENVD_BRIDGE_API_KEY";

Result<> serve_command(Arguments arguments);
Result<> reload_command(Arguments arguments);
Result<> upgrade_command(Arguments arguments);
Result<> ls_command(Arguments arguments);
Result<> add_command(Arguments arguments);
Result<> rm_command(Arguments arguments);
Result<> create_command(Arguments arguments);
Result<> pause_command(Arguments arguments);
Result<> resume_command(Arguments arguments);
Result<> snapshot_command(Arguments arguments);
Result<> inspect_command(Arguments arguments);
Result<> logs_command(Arguments arguments);
Result<> events_command(Arguments arguments);
Result<> refusals_command(Arguments arguments);
Result<> shell_command(Arguments arguments);
Result<> exec_command(Arguments arguments);
Result<> nodes_command(Arguments arguments);
Result<> drain_command(Arguments arguments);
Result<> routes_command(Arguments arguments);
Result<> egress_run_command(Arguments arguments);
Result<> setup_command(Arguments arguments);
Result<> doctor_command(Arguments arguments);

// Parses flags and then the environment, and returns the operands. Returns nullopt after printing --help.
Result<std::optional<std::vector<std::string>>> parse_command(Flags& flags, Arguments arguments, std::string_view usage,
                                                              Flags::Operands where = Flags::Operands::anywhere);
// Reads the API keys from `file`, or from the environment if `file` is empty.
Result<Keys> read_keys(const std::string& file);
void print(std::string_view text);

}  // namespace envd::bridge
