#include "bridge/api/merging.hpp"

#include <algorithm>

namespace envd::bridge {
namespace {

struct Item {
  Place place;
  std::string json;
};

Result<> add_items(std::vector<Item>& items, std::string_view page, OrderedBy order) {
  TRY_LET(objects, JsonObject::parse_array(page));
  for (JsonObject& object : objects) {
    Place place;
    TRY(object.require(order.time, place.time).require(order.id, place.id).status());
    items.push_back({std::move(place), object.canonical_text()});
  }
  return {};
}

}  // namespace

Task<Result<Reply>> merge_with_other_nodes(const Call& call, Reply own, Paging paging, OrderedBy order) {
  if (!call.original) co_return std::move(own);
  const auto answers = co_await ask_all(*call.services.cluster, call.original->head, "");

  Reply merged(200);
  std::vector<Item> items;
  CO_TRY(add_items(items, own.body, order));
  bool has_more = !own.next_token.empty();
  for (const auto& [node, answer] : answers) {
    if (answer && add_items(items, answer->body, order)) {
      has_more |= answer->head.headers.count("X-Next-Token") > 0;
    } else {
      merged.missing_nodes.push_back(node->name());
    }
  }
  std::ranges::sort(merged.missing_nodes);

  std::ranges::sort(items, {}, &Item::place);
  if (!paging.ascending) std::ranges::reverse(items);
  const std::span<const Item> rest = std::span(items).subspan(std::min(paging.skipped, items.size()));
  const std::span<const Item> page = rest.first(std::min(paging.limit, rest.size()));
  if (!page.empty() && (has_more || page.size() < rest.size())) merged.next_token = token_after(page.back().place);
  JsonWriter json(merged.body);
  json.begin_array();
  for (const Item& item : page) json.raw(item.json);
  json.end_array();
  co_return std::move(merged);
}

}  // namespace envd::bridge
