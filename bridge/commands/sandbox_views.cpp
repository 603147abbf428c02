// ls and inspect.
#include "base/text.hpp"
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

struct Listed {
  Result<> read(JsonObject& sandbox) {
    sandbox.require("sandboxID", id).read("state", state).read("templateID", template_id).read("address", address);
    return sandbox.read("team", team).read("endAt", end).status();
  }
  std::string time_left() const { return state == "running" ? ends_in(end) : ""; }

  std::string id;
  std::string state;
  std::string template_id;
  std::string address;
  std::string team;
  Timestamp end;
};

std::vector<Row> table_of(const std::vector<Listed>& sandboxes) {
  std::vector<Row> rows = {{"ID", "STATE", "TEMPLATE", "ENDS IN", "ADDRESS", "TEAM"}};
  for (const Listed& one : sandboxes)
    rows.push_back({one.id, one.state, one.template_id, one.time_left(), one.address, one.team});
  if (std::ranges::all_of(sandboxes, &std::string::empty, &Listed::team)) {
    for (Row& row : rows) row.pop_back();
  }
  return rows;
}

// With no token, since people paste this. Only --json has them.
Result<std::vector<Row>> details_of(JsonObject& sandbox) {
  Listed listed;
  Timestamp started;
  StringMap metadata;
  StringMap volumes;
  std::string node;
  std::string on_timeout;
  sandbox.read("startedAt", started)
      .read("metadata", metadata)
      .read("nodeID", node)
      .object("lifecycle")
      .read("onTimeout", on_timeout);
  for (JsonObject& mount : sandbox.objects("volumeMounts")) {
    std::string path;
    mount.read("path", path);
    mount.read("name", volumes[path]);
  }
  TRY(listed.read(sandbox));
  return std::vector<Row>{{"ID", listed.id},
                          {"State", listed.state},
                          {"Template", listed.template_id},
                          {"Team", listed.team},
                          {"Node", node},
                          {"Started", to_rfc3339({started.seconds})},
                          {"Ends in", listed.time_left()},
                          {"On timeout", on_timeout},
                          {"CPUs", sandbox.raw("cpuCount")},
                          {"Memory (MiB)", sandbox.raw("memoryMB")},
                          {"Disk (MiB)", sandbox.raw("diskSizeMB")},
                          {"Address", listed.address},
                          {"Metadata", spell_out(metadata)},
                          {"Volumes", spell_out(volumes)},
                          {"Internet", sandbox.raw("allowInternetAccess") == "false" ? "off" : ""},
                          {"Network", sandbox.raw("network")}};
}

}  // namespace

Result<> ls_command(Arguments arguments) {
  ApiCommand command;
  bool quiet = false;
  command.flags.add({"quiet,q", "", "print only ids"}, quiet);
  TRY_LET(goes_on, command.parse(arguments, "ls [flags]", 0, 0));
  if (!goes_on) return {};

  std::vector<Listed> sandboxes;
  std::vector<std::string> items;
  TRY_LET(pages, command.remote.list_sandboxes());
  for (const std::string& page : pages) {
    TRY_LET(objects, JsonObject::parse_array(page));
    for (JsonObject& object : objects) TRY(sandboxes.emplace_back().read(object));
    if (const std::string_view array = trim(page); array.size() > 2) items.emplace_back(array, 1, array.size() - 2);
  }
  if (quiet && !command.as_json) {
    for (const Listed& sandbox : sandboxes) print(printable(sandbox.id) + "\n");
  } else {
    command.print_answer(fmt::format("[{}]", join(items, ",")), table_of(sandboxes));
  }
  return {};
}

Result<> inspect_command(Arguments arguments) {
  ApiCommand command;
  TRY_LET(goes_on, command.parse(arguments, "inspect ID [flags]", 1, 1));
  if (!goes_on) return {};
  TRY_LET(answer, command.remote.call("GET", sandbox_path(command.operands[0])));
  TRY_LET(sandbox, JsonObject::parse(answer.body));
  TRY_LET(rows, details_of(sandbox));
  std::erase_if(rows, [](const Row& row) { return row[1].empty(); });
  command.print_answer(answer.body, rows);
  return {};
}

}  // namespace envd::bridge
