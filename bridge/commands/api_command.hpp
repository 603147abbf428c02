// What the commands that call a bridge's API share: their flags, and their two forms of output.
#pragma once

#include "base/table.hpp"
#include "bridge/commands/commands.hpp"
#include "bridge/commands/remote.hpp"
#include "rpc/json_object.hpp"

namespace envd::bridge {

struct ApiCommand {
  ApiCommand();
  ApiCommand(const ApiCommand&) = delete;
  ApiCommand& operator=(const ApiCommand&) = delete;

  // Returns false after --help. Fails unless there are from `least` to `most` operands.
  Result<bool> parse(Arguments arguments, std::string_view usage, std::size_t least, std::size_t most,
                     Flags::Operands where = Flags::Operands::anywhere);

  // Prints `json` with --json, and otherwise a table whose first row is the heading. Cells are escaped.
  void print_answer(std::string_view json, std::vector<Row> rows) const;
  // Prints `json` with --json, and otherwise `word`.
  void print_answer(std::string_view json, std::string_view word) const;

  Flags flags;
  Remote remote;
  bool as_json = false;
  std::vector<std::string> operands;
};

inline constexpr std::size_t any_number = -1;

std::string sandbox_path(std::string_view id);
// For a flag that takes NAME=VALUE.
Flags::Setter pair_into(StringMap& map);
std::int64_t whole_seconds(Duration duration);
// NAME=VALUE NAME=VALUE...
std::string spell_out(const StringMap& map);

}  // namespace envd::bridge
