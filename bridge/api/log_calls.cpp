// A sandbox's log, in both of E2B's forms.
#include <algorithm>
#include <limits>

#include "base/text.hpp"
#include "bridge/api/paging.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t max_entries = 1000;

using Entries = std::vector<SandboxLogEntry>;

struct LogQuery {
  std::size_t cursor = 0;  // where the page starts, in Unix milliseconds
  bool is_backward = false;
  int least_severity = 0;
  std::string search;
};

std::size_t millis_of(const SandboxLogEntry& entry) { return static_cast<std::size_t>(entry.time.unix_millis()); }

bool mentions(const SandboxLogEntry& entry, std::string_view text) {
  const auto has_text = [&](const auto& field) { return contains(field.second, text); };
  return contains(entry.message, text) || std::ranges::any_of(entry.fields, has_text);
}

Task<Result<Entries>> read_page(Call& call, LogQuery query) {
  CO_TRY_LET(asked, read_count(call.query, "limit", 0, max_entries));
  const Result<SandboxPtr> sandbox = call.services.fleet.find(call.id, call.team.name);
  if (sandbox) co_await call.services.commands.collect((*sandbox)->endpoint());
  Result<Entries> entries = co_await call.services.logs.read(call.id, call.team.name);
  if (!entries && sandbox) co_return Entries();  // its log was evicted to make room
  CO_TRY(entries);

  std::erase_if(*entries, [&](const SandboxLogEntry& entry) {
    const Result<int> level = severity(entry.level);
    return (query.is_backward ? millis_of(entry) > query.cursor : millis_of(entry) < query.cursor) || !level ||
           *level < query.least_severity || !mentions(entry, query.search);
  });
  if (query.is_backward) std::ranges::reverse(*entries);
  // Clients request the next page from 1 ms later, so avoid splitting one millisecond's entries across pages.
  const std::size_t limit = std::min({asked, max_entries, entries->size()});
  std::size_t size = limit;
  while (size > 0 && limit < entries->size() && millis_of((*entries)[size - 1]) == millis_of((*entries)[limit])) --size;
  entries->resize(size > 0 ? size : limit);
  co_return std::move(entries);
}

std::vector<LogEntryView> to_views(const Entries& entries) {
  std::vector<LogEntryView> views;
  views.reserve(entries.size());
  for (const SandboxLogEntry& entry : entries) {
    views.push_back({entry.time, entry.level, entry.message, entry.fields});
    views.back().fields["logger"] = entry.logger;
  }
  return views;
}

struct LogLine {
  Timestamp time;
  std::string line;

  void describe(Fields& f) { f.add("timestamp", time).add("line", line); }
};

// The response of the v1 route.
struct FirstLogPage {
  std::vector<LogLine> lines;
  std::vector<LogEntryView> entries;

  void describe(Fields& f) { f.add("logs", lines).add("logEntries", entries); }
};

// Formats an entry as a JSON line. E2B's CLI parses it, and needs its `level`.
std::string as_line(const SandboxLogEntry& entry) {
  std::string line;
  JsonWriter json(line);
  json.begin_object().member("level", entry.level).member("logger", entry.logger).member("message", entry.message);
  for (const auto& [name, value] : entry.fields) json.member(name, value);
  json.end_object();
  return line;
}

}  // namespace

Task<Result<Reply>> get_logs(Call& call) {
  if (call.dialect == Dialect::seacloud) co_return co_await get_logs_v2(call);
  CO_TRY_LET(start, read_count(call.query, "start", 0, 0));
  const LogQuery query{.cursor = start};
  CO_TRY_LET(entries, co_await read_page(call, query));
  FirstLogPage page{.entries = to_views(entries)};
  for (const SandboxLogEntry& entry : entries) page.lines.push_back({entry.time, as_line(entry)});
  co_return json_reply(200, page);
}

Task<Result<Reply>> get_logs_v2(Call& call) {
  CO_TRY_LET(is_backward, read_is_backward(call.query));
  CO_TRY_LET(cursor, read_count(call.query, "cursor", 0, is_backward ? std::numeric_limits<std::size_t>::max() : 0));
  const std::string_view level = call.query.get("level");
  CO_TRY_LET(least, severity(level.empty() ? "debug" : level));
  const LogQuery query{cursor, is_backward, least, std::string(call.query.get("search"))};
  CO_TRY_LET(entries, co_await read_page(call, query));
  const LogPage page{to_views(entries)};
  co_return json_reply(200, page);
}

}  // namespace envd::bridge
