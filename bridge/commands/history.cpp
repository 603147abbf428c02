// logs, events and refusals.
#include <thread>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/commands/api_command.hpp"
#include "rpc/http/url.hpp"

namespace envd::bridge {
namespace {

constexpr Duration between_polls = 400ms;
constexpr std::size_t events_in_page = 100;

std::string to_the_second(Timestamp time) { return to_rfc3339({time.seconds}); }

// Prints a page, and moves the cursor past it. Gives whether it had anything.
Result<bool> print_log_page(const ApiCommand& command, std::string_view level, std::int64_t& cursor) {
  const std::string target = fmt::format("/v2{}/logs?cursor={}&level={}", sandbox_path(command.operands[0]), cursor,
                                         http::percent_encode(level));
  TRY_LET(answer, command.remote.call("GET", target));
  TRY_LET(page, JsonObject::parse(answer.body));
  std::vector<JsonObject> entries = page.objects("logs");
  for (JsonObject& entry : entries) {
    Timestamp time;
    std::string severity;
    std::string message;
    StringMap fields;
    TRY(entry.require("timestamp", time)
            .read("level", severity)
            .read("message", message)
            .read("fields", fields)
            .status());
    fields.erase("logger");
    const std::string line =
        fmt::format("{}  {:5}  {:20}  {}", to_the_second(time), to_upper(severity), message, spell_out(fields));
    command.print_answer(entry.canonical_text(), trim(line));
    cursor = time.seconds * 1000 + time.nanos / 1'000'000 + 1;
  }
  return !entries.empty();
}

Result<bool> has_ended(const ApiCommand& command) {
  const auto answer = command.remote.call("GET", sandbox_path(command.operands[0]));
  if (!answer && answer.error().status != 404) return answer.error();
  return !answer;
}

Result<Row> row_of_event(JsonObject& event) {
  Timestamp time;
  std::string type;
  Row row(5);
  event.read("timestamp", time).read("type", type).read("sandboxId", row[2]).read("team", row[3]);
  TRY(event.object("eventData").read("reason", row[4]).read("snapshot_id", row[4]).status());
  row[0] = to_the_second(time);
  row[1] = type.substr(type.rfind('.') + 1);
  return row;
}

}  // namespace

Result<> logs_command(Arguments arguments) {
  ApiCommand command;
  bool follows = false;
  std::string level;
  command.flags.add({"follow,f", "", "go on until the sandbox ends"}, follows);
  command.flags.add({"level", "NAME", "only entries that are at least warn, or error"}, level);
  TRY_LET(goes_on, command.parse(arguments, "logs ID [flags]", 1, 1));
  if (!goes_on) return {};

  for (std::int64_t cursor = 0;;) {
    // This is asked first, so that the last page has the end in it.
    TRY_LET(is_last, follows ? has_ended(command) : true);
    TRY_LET(had_entries, print_log_page(command, level, cursor));
    if (had_entries) continue;
    if (is_last) return {};
    std::this_thread::sleep_for(between_polls);
  }
}

Result<> events_command(Arguments arguments) {
  ApiCommand command;
  std::size_t limit = 50;
  command.flags.add({"limit,n", "N", "how many of the newest (50)"}, limit);
  TRY_LET(goes_on, command.parse(arguments, "events [ID] [flags]", 0, 1));
  if (!goes_on) return {};

  const std::string path = "/events" + (command.operands.empty() ? "/sandboxes" : sandbox_path(command.operands[0]));
  std::vector<Row> rows;
  std::vector<std::string> items;
  for (bool has_more = true; has_more && items.size() < limit;) {
    const std::size_t wanted = std::min(limit - items.size(), events_in_page);
    TRY_LET(answer, command.remote.call("GET", fmt::format("{}?offset={}&limit={}", path, items.size(), wanted)));
    TRY_LET(events, JsonObject::parse_array(answer.body));
    for (JsonObject& event : events) {
      TRY_LET(row, row_of_event(event));
      rows.push_back(std::move(row));
      items.push_back(event.canonical_text());
    }
    has_more = events.size() == wanted;
  }
  rows.push_back({"TIME", "EVENT", "SANDBOX", "TEAM", "DETAIL"});
  std::ranges::reverse(rows);
  std::ranges::reverse(items);
  command.print_answer(fmt::format("[{}]", join(items, ",")), rows);
  return {};
}

Result<> refusals_command(Arguments arguments) {
  ApiCommand command;
  TRY_LET(goes_on, command.parse(arguments, "refusals ID [flags]", 1, 1));
  if (!goes_on) return {};

  TRY_LET(answer, command.remote.call("GET", sandbox_path(command.operands[0]) + "/network/refusals"));
  TRY_LET(refusals, JsonObject::parse_array(answer.body));
  std::vector<Row> rows{{"TIME", "COUNT", "KIND", "DESTINATION", "RULE", "REASON"}};
  for (JsonObject& refusal : refusals) {
    Row row(rows[0].size());
    Timestamp time;
    std::string request;
    refusal.read("time", time).read("kind", row[2]).read("destination", row[3]).read("request", request);
    TRY(refusal.read("rule", row[4]).read("reason", row[5]).status());
    row[0] = to_the_second(time);
    row[1] = refusal.raw("count");
    if (!request.empty()) row[3] += " " + request;
    rows.push_back(std::move(row));
  }
  command.print_answer(answer.body, rows);
  return {};
}

}  // namespace envd::bridge
