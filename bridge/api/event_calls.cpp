#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/api/call.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t default_page = 10;
constexpr std::size_t largest_page = 100;

struct EventQuery {
  std::vector<EventType> types;  // all, if empty
  std::size_t offset = 0;
  std::size_t limit = default_page;
  bool ascending = false;
};

Result<std::size_t> read_count(const http::Query& query, std::string_view name, std::size_t least,
                               std::size_t otherwise) {
  const std::string_view text = query.get(name);
  const auto count = text.empty() ? otherwise : parse_integer<std::size_t>(text);
  if (!count || *count < least) return fail(Code::invalid_argument, "{} must be a number from {} up", name, least);
  return *count;
}

Result<EventQuery> read_query(const http::Query& query) {
  TRY_LET(offset, read_count(query, "offset", 0, 0));
  TRY_LET(limit, read_count(query, "limit", 1, default_page));
  const std::string order = to_lower(query.get("orderAsc"));
  if (!order.empty() && order != "true" && order != "false") {
    return fail(Code::invalid_argument, "orderAsc must be true or false");
  }
  EventQuery wanted{.offset = offset, .limit = std::min(limit, largest_page), .ascending = order == "true"};
  const std::string names = join(query.all("types"), ",");
  for (const std::string_view name : split(names, ',')) {
    if (name.empty()) continue;
    const std::optional<EventType> type = event_type_named(name);
    if (!type) {
      return fail(Code::invalid_argument, "'{}' is not a type of event, as {} is", excerpt(name),
                  name_of(EventType::killed));
    }
    wanted.types.push_back(*type);
  }
  return wanted;
}

}  // namespace

Task<Result<Reply>> list_events(Call& call) {
  CO_TRY_LET(wanted, read_query(call.query));
  const std::deque<LoggedEvent>& events = call.services.events.entries();
  Reply reply(200);
  JsonWriter json(reply.body);
  json.begin_array();
  for (std::size_t i = 0, matches = 0, listed = 0; i < events.size() && listed < wanted.limit; ++i) {
    const LoggedEvent& event = events[wanted.ascending ? i : events.size() - 1 - i];
    if (!call.id.empty() && event.sandbox_id != call.id) continue;
    if (!wanted.types.empty() && std::ranges::count(wanted.types, event.type) == 0) continue;
    if (matches++ < wanted.offset) continue;
    json.raw(event.json);
    ++listed;
  }
  json.end_array();
  co_return std::move(reply);
}

}  // namespace envd::bridge
