// The logs, events and refusals commands.
#include <algorithm>
#include <thread>

#include "base/text.hpp"
#include "bridge/commands/api_command.hpp"
#include "bridge/lifecycle/event_format.hpp"
#include "rpc/http/url.hpp"

namespace envd::bridge {
namespace {

constexpr Duration between_polls = 400ms;
constexpr std::size_t events_in_page = 100;

std::string to_the_second(Timestamp time) { return to_rfc3339({time.seconds}); }

// Prints a page, and moves the cursor past it. Returns whether the page had entries.
Result<bool> print_log_page(const ApiCommand& command, std::string_view level, std::int64_t& cursor) {
  const std::string target = fmt::format("/v2{}/logs?cursor={}&level={}", sandbox_path(command.operands[0]), cursor,
                                         http::percent_encode(level));
  TRY_LET(answer, command.remote.call("GET", target));
  LogPage page;
  TRY(from_plain_json(answer.body, page));
  for (const LogEntryView& entry : page.entries) {
    StringMap fields = entry.fields;
    fields.erase("logger");
    const std::string line = fmt::format("{}  {:5}  {:20}  {}", to_the_second(entry.time), to_upper(entry.level),
                                         entry.message, spell_out(fields));
    command.print_answer(to_plain_json(entry), trim(line));
    cursor = entry.time.unix_millis() + 1;
  }
  return !page.entries.empty();
}

Result<bool> has_ended(const ApiCommand& command) {
  const auto answer = command.remote.call("GET", sandbox_path(command.operands[0]));
  if (!answer && answer.error().status != 404) return answer.error();
  return !answer;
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
    // Check this before fetching, so that the last page includes the sandbox's final entries.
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
  std::vector<SandboxEvent> events;
  for (std::size_t asked = 0; events.size() == asked && asked < limit;) {
    const std::size_t wanted = std::min(limit - asked, events_in_page);
    TRY_LET(answer, command.remote.call("GET", fmt::format("{}?offset={}&limit={}", path, asked, wanted)));
    TRY(from_plain_json(answer.body, events));
    asked += wanted;
  }
  std::ranges::reverse(events);
  std::vector<Row> rows = {{"TIME", "EVENT", "SANDBOX", "TEAM", "DETAIL"}};
  for (const SandboxEvent& event : events) {
    rows.push_back({to_the_second(event.time), std::string(short_name_of(event.type)), event.sandbox_id, event.team,
                    event.data.reason + event.data.snapshot_id + event.data.rolled_back_to});
  }
  command.print_answer(to_plain_json(events), rows);
  return {};
}

Result<> refusals_command(Arguments arguments) {
  ApiCommand command;
  TRY_LET(goes_on, command.parse(arguments, "refusals ID [flags]", 1, 1));
  if (!goes_on) return {};

  TRY_LET(answer, command.remote.call("GET", sandbox_path(command.operands[0]) + "/network/refusals"));
  std::vector<RefusalView> refusals;
  TRY(from_plain_json(answer.body, refusals));
  std::vector<Row> rows{{"TIME", "COUNT", "KIND", "DESTINATION", "RULE", "REASON"}};
  for (const RefusalView& one : refusals) {
    const std::string destination = one.request.empty() ? one.destination : one.destination + " " + one.request;
    rows.push_back({to_the_second(one.time), std::to_string(one.count), one.kind, destination, one.rule, one.reason});
  }
  command.print_answer(answer.body, rows);
  return {};
}

}  // namespace envd::bridge
