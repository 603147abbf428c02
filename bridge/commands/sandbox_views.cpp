// The ls and inspect commands.
#include <algorithm>

#include "base/utf8.hpp"
#include "bridge/commands/api_command.hpp"

namespace envd::bridge {
namespace {

std::string ends_in(Timestamp end) {
  const std::int64_t seconds = std::max<std::int64_t>(end.seconds - Timestamp::now().seconds, 0);
  if (seconds > 200LL * 365 * 86400) return "never";
  if (seconds >= 3600) return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
  return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
}

std::string time_left(const ListedSandbox& sandbox) {
  return sandbox.state == State::running ? ends_in(sandbox.end_at) : "";
}

std::vector<Row> table_of(const std::vector<ListedSandbox>& sandboxes) {
  std::vector<Row> rows = {{"ID", "STATE", "TEMPLATE", "ENDS IN", "ADDRESS", "TEAM"}};
  for (const ListedSandbox& one : sandboxes)
    rows.push_back({one.identity.id, std::string(name_of(one.state)), one.identity.template_id, time_left(one),
                    one.address, one.team});
  if (std::ranges::all_of(sandboxes, [](const ListedSandbox& one) { return one.team.empty(); })) {
    for (Row& row : rows) row.pop_back();
  }
  return rows;
}

// Omits the tokens, since users paste this output. Only --json prints them.
std::vector<Row> details_of(const SandboxDetail& sandbox) {
  const ListedSandbox& listed = sandbox.listed;
  StringMap volumes;
  for (const VolumeMount& mount : listed.volume_mounts) volumes[mount.path] = mount.name;
  std::vector<Row> rows = {{"ID", listed.identity.id},
                           {"State", std::string(name_of(listed.state))},
                           {"Template", listed.identity.template_id},
                           {"Team", listed.team},
                           {"Node", sandbox.node},
                           {"Started", to_rfc3339({listed.started_at.seconds})},
                           {"Ends in", time_left(listed)},
                           {"On timeout", sandbox.lifecycle.on_timeout},
                           {"CPUs", std::to_string(listed.size.cpu_count)},
                           {"Memory (MiB)", std::to_string(listed.size.memory_mb)},
                           {"Disk (MiB)", std::to_string(listed.size.disk_size_mb)},
                           {"Address", listed.address},
                           {"Metadata", spell_out(listed.metadata)},
                           {"Volumes", spell_out(volumes)},
                           {"Internet", sandbox.internet_access == false ? "off" : ""},
                           {"Network", sandbox.network}};
  std::erase_if(rows, [](const Row& row) { return row[1].empty(); });
  return rows;
}

}  // namespace

Result<> ls_command(Arguments arguments) {
  ApiCommand command;
  bool quiet = false;
  command.flags.add({"quiet,q", "", "print only ids"}, quiet);
  TRY_LET(goes_on, command.parse(arguments, "ls [flags]", 0, 0));
  if (!goes_on) return {};

  TRY_LET(sandboxes, command.remote.list_sandboxes());
  if (quiet && !command.as_json) {
    for (const ListedSandbox& sandbox : sandboxes) print(printable(sandbox.identity.id) + "\n");
  } else {
    command.print_answer(to_plain_json(sandboxes), table_of(sandboxes));
  }
  return {};
}

Result<> inspect_command(Arguments arguments) {
  ApiCommand command;
  TRY_LET(goes_on, command.parse(arguments, "inspect ID [flags]", 1, 1));
  if (!goes_on) return {};
  TRY_LET(answer, command.remote.call("GET", sandbox_path(command.operands[0])));
  SandboxDetail sandbox;
  TRY(from_plain_json(answer.body, sandbox));
  command.print_answer(answer.body, details_of(sandbox));
  return {};
}

}  // namespace envd::bridge
