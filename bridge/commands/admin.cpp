// ls, add, rm and refusals.
#include <algorithm>

#include "base/secret.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/commands/commands.hpp"
#include "bridge/commands/remote.hpp"
#include "bridge/guest/settings.hpp"
#include "rpc/http/url.hpp"

namespace envd::bridge {
namespace {

std::string ends_in(Timestamp end) {
  const std::int64_t seconds = std::max<std::int64_t>(end.seconds - Timestamp::now().seconds, 0);
  if (seconds > 200LL * 365 * 86400) return "never";
  if (seconds >= 3600) return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
  return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
}

Result<> add_rows(std::string_view page, std::vector<Row>& rows) {
  TRY_LET(sandboxes, JsonObject::parse_array(page));
  for (JsonObject& sandbox : sandboxes) {
    std::string id;
    std::string state;
    std::string template_id;
    std::string address;
    Timestamp end;
    sandbox.require("sandboxID", id).read("state", state).read("templateID", template_id).read("address", address);
    TRY(sandbox.read("endAt", end).status());
    Row row{id, state, template_id, state == "running" ? ends_in(end) : "", address};
    for (std::string& cell : row) cell = cell.empty() ? "-" : printable(cell);
    rows.push_back(std::move(row));
  }
  return {};
}

Flags::Setter pair_into(StringMap& map) {
  return [&map](std::string_view text) -> Result<> {
    const auto [name, value] = cut(text, '=');
    if (name.empty() || name == text) return fail(Code::invalid_argument, "expected NAME=VALUE");
    map[std::string(name)] = value;
    return {};
  };
}

Result<> write_token(JsonWriter& json, std::string_view name, const std::string& file) {
  if (file.empty()) return {};
  TRY_LET(token, read_secret_file(file));
  json.member(name, token);
  return {};
}

std::int64_t whole_seconds(Duration duration) { return std::chrono::ceil<std::chrono::seconds>(duration).count(); }
std::string path_of(std::string_view id) { return "/sandboxes/" + http::percent_encode(id); }

}  // namespace

Result<> ls_command(Arguments arguments) {
  Remote remote;
  bool as_json = false;
  bool quiet = false;
  Flags flags;
  remote.add_flags(flags);
  flags.add({"json", "", "print the API's objects"}, as_json);
  flags.add({"quiet,q", "", "print only ids"}, quiet);
  TRY_LET(operands, parse_command(flags, arguments, "ls [flags]"));
  if (!operands) return {};
  if (!operands->empty()) return fail(Code::invalid_argument, "ls takes no '{}'", operands->front());

  std::vector<Row> rows;
  std::vector<std::string> items;
  TRY_LET(pages, remote.list_sandboxes());
  for (const std::string& page : pages) {
    TRY(add_rows(page, rows));
    if (const std::string_view array = trim(page); array.size() > 2) items.emplace_back(array, 1, array.size() - 2);
  }

  if (as_json) {
    print(fmt::format("[{}]\n", printable_json(join(items, ","))));
  } else if (quiet) {
    for (const Row& row : rows) print(row[0] + "\n");
  } else {
    rows.insert(rows.begin(), Row{"ID", "STATE", "TEMPLATE", "ENDS IN", "ADDRESS"});
    print(format_table(rows));
  }
  return {};
}

Result<> add_command(Arguments arguments) {
  Remote remote;
  GuestSettings settings;
  StringMap variables;
  StringMap metadata;
  std::string token_file;
  std::string previous_token_file;
  Duration timeout{};
  Duration idle_timeout{};
  Duration wait = 30s;
  bool is_public = false;
  Flags flags;
  remote.add_flags(flags);
  flags.add({"token-file", "FILE", "the agent's token; without it, one is made"}, token_file);
  flags.add({"previous-token-file", "FILE", "the token that the agent holds now, to replace it"}, previous_token_file);
  flags.add({"env,e", "NAME=VALUE", "a variable for every command; may be repeated"}, pair_into(variables), true);
  flags.add({"metadata", "NAME=VALUE", "a label for lists; may be repeated"}, pair_into(metadata), true);
  flags.add({"user,u", "NAME", "the default user"}, settings.default_user);
  flags.add({"workdir,w", "DIR", "the default directory"}, settings.default_workdir);
  flags.add({"timeout", "TIME", "forget it after this long"}, timeout);
  flags.add({"idle-timeout", "TIME", "forget it when unused for this long"}, idle_timeout);
  flags.add({"public", "", "let anyone reach its ports"}, is_public);
  flags.add({"wait", "TIME", "for the agent to answer (30s)"}, wait);
  TRY_LET(operands, parse_command(flags, arguments, "add ID ADDRESS [flags]"));
  if (!operands) return {};
  if (operands->size() != 2) return fail(Code::invalid_argument, "add takes an id and the guest's address");

  std::string body;
  JsonWriter json(body);
  json.begin_object().member("address", operands->back());
  TRY(write_token(json, "accessToken", token_file));
  TRY(write_token(json, "previousAccessToken", previous_token_file));
  if (!variables.empty()) settings.env_vars = variables;
  write_settings(json, settings);
  if (!metadata.empty()) write_map(json, "metadata", metadata);
  if (timeout > 0s) json.member("timeout", whole_seconds(timeout));
  if (idle_timeout > 0s) json.member("idleTimeout", whole_seconds(idle_timeout));
  json.member("allowPublicTraffic", is_public);
  json.member("readyTimeoutMs", to_millis(wait)).end_object();
  TRY_LET(answer, remote.call("PUT", path_of(operands->front()), body));
  print(printable_json(answer.body) + "\n");
  return {};
}

Result<> rm_command(Arguments arguments) {
  Remote remote;
  Flags flags;
  remote.add_flags(flags);
  TRY_LET(ids, parse_command(flags, arguments, "rm ID... [flags]"));
  if (!ids) return {};
  if (ids->empty()) return fail(Code::invalid_argument, "rm takes one id or more");
  std::vector<std::string> failures;
  for (const std::string& id : *ids) {
    const auto answer = remote.call("DELETE", path_of(id));
    if (answer) continue;
    if (answer.error().status == 0 || answer.error().status == 401) return answer.error();
    failures.push_back(answer.error().message);
  }
  if (!failures.empty()) return Error(Code::unknown, join(failures, "; "));
  return {};
}

Result<> refusals_command(Arguments arguments) {
  Remote remote;
  bool as_json = false;
  Flags flags;
  remote.add_flags(flags);
  flags.add({"json", "", "print the API's objects"}, as_json);
  TRY_LET(ids, parse_command(flags, arguments, "refusals ID [flags]"));
  if (!ids) return {};
  if (ids->size() != 1) return fail(Code::invalid_argument, "refusals takes one id");
  TRY_LET(answer, remote.call("GET", path_of(ids->front()) + "/network/refusals"));
  TRY_LET(refusals, JsonObject::parse_array(answer.body));
  std::vector<Row> rows{{"TIME", "COUNT", "KIND", "DESTINATION", "RULE", "REASON"}};
  for (JsonObject& refusal : refusals) {
    Row row(rows[0].size());
    Timestamp time;
    std::string request;
    refusal.read("time", time).read("kind", row[2]).read("destination", row[3]).read("request", request);
    TRY(refusal.read("rule", row[4]).read("reason", row[5]).status());
    row[0] = to_rfc3339({time.seconds});
    row[1] = refusal.raw("count");
    if (!request.empty()) row[3] += " " + request;
    for (std::string& cell : row) cell = cell.empty() ? "-" : printable(cell);
    rows.push_back(std::move(row));
  }
  print(as_json ? printable_json(answer.body) + "\n" : format_table(rows));
  return {};
}

}  // namespace envd::bridge
