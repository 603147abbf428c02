// Every command of `envd`, and what is derived from that list: dispatch and help.
#pragma once

#include <span>

#include "cli/command.hpp"

namespace envd::cli {

inline constexpr std::string_view serve_summary = "Run the agent (also with no command, or with flags alone)";

// All but `serve`, in the order of --help.
std::span<const CommandInfo* const> commands();

// Adds the command's own flags, then those of the connection.
void add_all_flags(const CommandInfo& info, Command& command, Remote& remote, Flags& flags);

// `arguments` are those after the program's name. Gives the exit code.
int run(Arguments arguments);

}  // namespace envd::cli
