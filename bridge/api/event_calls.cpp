#include <algorithm>
#include <vector>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/api/merging.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t default_page = 10;

struct EventQuery {
  std::vector<EventType> types;  // all, if empty
  Paging paging;
};

Result<EventQuery> read_query(const http::Query& query) {
  TRY_LET(offset, read_count(query, "offset", 0, 0));
  TRY_LET(limit, read_count(query, "limit", 1, default_page));
  const std::string order = to_lower(query.get("orderAsc"));
  if (!order.empty() && order != "true" && order != "false") {
    return fail(Code::invalid_argument, "orderAsc must be true or false");
  }
  EventQuery wanted{
      .paging = {.limit = std::min(limit, largest_page), .ascending = order == "true", .skipped = offset}};
  const std::string names = join(query.all("types"), ",");
  for (const std::string_view name : split(names, ',')) {
    if (name.empty()) continue;
    const std::span<const EnumValue> types = describe(EventType()).values;
    const auto type = std::ranges::find(types, name, &EnumValue::name);
    if (type == types.end()) {
      return fail(Code::invalid_argument, "'{}' is not a type of event, as {} is", excerpt(name),
                  name_of(EventType::killed));
    }
    wanted.types.push_back(static_cast<EventType>(type->number));
  }
  return wanted;
}

}  // namespace

Task<Result<Reply>> list_events(Call& call) {
  CO_TRY_LET(wanted, read_query(call.query));
  // One sandbox's events are all on its own node.
  const Paging paging = call.id.empty() ? wanted.paging.for_one_node(call) : wanted.paging;
  const std::deque<LoggedEvent>& events = call.services.events.entries();
  bool is_known = call.id.empty() || call.team.is_operator();
  Reply reply(200);
  JsonWriter json(reply.body);
  json.begin_array();
  for (std::size_t i = 0, matches = 0, listed = 0; i < events.size() && listed < paging.limit; ++i) {
    const LoggedEvent& event = events[paging.ascending ? i : events.size() - 1 - i];
    if (!may_see(call.team.name, event.team) || (!call.id.empty() && event.sandbox_id != call.id)) continue;
    is_known = true;
    if (!wanted.types.empty() && std::ranges::count(wanted.types, event.type) == 0) continue;
    if (matches++ < paging.skipped) continue;
    json.raw(event.json);
    ++listed;
  }
  json.end_array();
  if (!is_known) CO_TRY(call.services.fleet.find(call.id, call.team.name));
  if (!call.id.empty()) co_return std::move(reply);

  const OrderedBy order{"timestamp", "id"};
  CO_TRY_LET(merged, co_await merge_with_other_nodes(call, std::move(reply), wanted.paging, order));
  merged.next_token.clear();  // events are paged by offset
  co_return std::move(merged);
}

}  // namespace envd::bridge
