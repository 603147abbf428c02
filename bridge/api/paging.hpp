// The pages of a list.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "bridge/api/call.hpp"

namespace envd::bridge {

inline constexpr std::size_t largest_page = 100;

// An item's place in the order. A page's token is the place of its last item, so it stays good when items come and go.
struct Place {
  Timestamp time;
  std::string id;

  auto operator<=>(const Place&) const = default;
};

struct Paging {
  std::size_t limit = largest_page;
  bool ascending = false;
  std::optional<Place> after;
  std::size_t skipped = 0;
};

Result<Paging> read_paging(const Call& call);

template <class Item>
Reply page_of(const std::map<Place, const Item*>& items, const Paging& paging, void write(JsonWriter&, const Item&)) {
  std::vector<std::pair<Place, const Item*>> rest;
  for (const auto& [place, item] : items) {
    if (!paging.after || (paging.ascending ? place > *paging.after : place < *paging.after)) {
      rest.emplace_back(place, item);
    }
  }
  if (!paging.ascending) std::ranges::reverse(rest);
  rest.erase(rest.begin(), rest.begin() + static_cast<std::ptrdiff_t>(std::min(paging.skipped, rest.size())));

  Reply reply(200);
  if (rest.size() > paging.limit) {
    rest.resize(paging.limit);
    const Place& last = rest.back().first;
    reply.next_token = fmt::format("{}_{}_{}", last.time.seconds, last.time.nanos, last.id);
  }
  JsonWriter json(reply.body);
  json.begin_array();
  for (const auto& [place, item] : rest) write(json, *item);
  json.end_array();
  return reply;
}

}  // namespace envd::bridge
