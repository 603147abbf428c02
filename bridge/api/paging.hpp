// Pagination for list calls.
#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <vector>

#include "bridge/api/call.hpp"

namespace envd::bridge {

inline constexpr std::size_t largest_page = 100;

// A page token is the sort key of the page's last item, so it stays valid when items are added or removed.
struct Paging {
  // The paging for one node's part of a list. In a cluster, the offset applies only after all parts are merged.
  Paging for_one_node(const Call& call) const {
    if (!call.services.cluster) return *this;
    return {limit + std::min(skipped, std::numeric_limits<std::size_t>::max() - limit), ascending, after};
  }

  std::size_t limit = largest_page;
  bool ascending = false;
  std::optional<Place> after;
  std::size_t skipped = 0;
};

Result<Paging> read_paging(const Call& call);

std::string token_after(const Place& last);

// A number in the query, or `fallback` if there is none.
Result<std::size_t> read_count(const http::Query& query, std::string_view name, std::size_t least,
                               std::size_t fallback);
// Reads the `direction` parameter of a log query.
Result<bool> read_is_backward(const http::Query& query);

// Builds one page. It scans only from the token's position to the first match that does not fit.
template <class Pointer, class Filter, class View>
Reply page_of(const std::map<Place, Pointer>& items, const Paging& paging, Filter passes, View view) {
  Reply reply(200);
  JsonWriter json(reply.body);
  const auto write_from = [&](auto next, const auto& end) {
    const Place* last = nullptr;
    for (std::size_t matches = 0; next != end; ++next) {
      if (!passes(*next->second) || matches++ < paging.skipped) continue;
      if (matches - paging.skipped > paging.limit) {
        reply.next_token = token_after(*last);
        break;
      }
      json.raw(to_plain_json(view(*next->second)));
      last = &next->first;
    }
  };
  json.begin_array();
  if (paging.ascending) {
    write_from(paging.after ? items.upper_bound(*paging.after) : items.begin(), items.end());
  } else {
    write_from(std::reverse_iterator(paging.after ? items.lower_bound(*paging.after) : items.end()), items.rend());
  }
  json.end_array();
  return reply;
}

template <class Item, class View>
Reply page_of(const std::map<Place, const Item*>& items, const Paging& paging, View view) {
  return page_of(items, paging, [](const Item&) { return true; }, view);
}

}  // namespace envd::bridge
