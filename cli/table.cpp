#include "cli/table.hpp"

#include <array>

namespace envd::cli {

extern const CommandInfo exec_command, shell_command, attach_command, ps_command, logs_command, kill_command;
extern const CommandInfo ls_command, stat_command, cat_command, mkdir_command, mv_command, rm_command;
extern const CommandInfo push_command, pull_command, watch_command, ports_command, forward_command;
extern const CommandInfo edit_command, glob_command, grep_command, mcp_command, upgrade_command;
extern const CommandInfo run_code_command, doctor_command, version_command, completion_command;

std::span<const CommandInfo* const> commands() {
  static constexpr std::array table{
      &exec_command,     &shell_command,      &attach_command,  &ps_command,   &logs_command,    &kill_command,
      &run_code_command, &ls_command,         &stat_command,    &cat_command,  &mkdir_command,   &mv_command,
      &rm_command,       &edit_command,       &glob_command,    &grep_command, &push_command,    &pull_command,
      &watch_command,    &ports_command,      &forward_command, &mcp_command,  &upgrade_command, &doctor_command,
      &version_command,  &completion_command,
  };
  return table;
}

}  // namespace envd::cli
