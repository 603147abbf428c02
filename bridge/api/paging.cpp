#include "bridge/api/paging.hpp"

#include "base/text.hpp"
#include "bridge/api/dialects/seacloud.hpp"

namespace envd::bridge {

std::string token_after(const Place& last) {
  return fmt::format("{}_{}_{}", last.time.seconds, last.time.nanos, last.id);
}

Result<std::size_t> read_count(const http::Query& query, std::string_view name, std::size_t least,
                               std::size_t fallback) {
  const std::string_view text = query.get(name);
  const auto count = text.empty() ? fallback : parse_integer<std::size_t>(text);
  if (!count || *count < least) return fail(Code::invalid_argument, "{} must be a number from {} up", name, least);
  return *count;
}

Result<bool> read_is_backward(const http::Query& query) {
  const std::string direction = to_lower(query.get("direction"));
  if (direction == "backward") return true;
  if (direction == "forward" || direction.empty()) return false;
  return fail(Code::invalid_argument, "direction is forward or backward");
}

Result<Paging> read_paging(const Call& call) {
  TRY_LET(limit, read_count(call.query, "limit", 1, largest_page));
  Paging paging{.limit = std::min(limit, largest_page)};
  const std::string_view order = call.query.get("order");
  paging.ascending = order == "asc";
  if (!order.empty() && order != "asc" && order != "desc") return fail(Code::invalid_argument, "order is asc or desc");

  const std::string_view token = call.query.get("nextToken");
  if (call.dialect == Dialect::seacloud) {
    TRY_LET(offset, seacloud::page_offset(token));
    paging.skipped = offset;
  } else if (!token.empty()) {
    const auto parts = split(token, '_');
    const auto seconds = parse_integer<std::int64_t>(parts[0]);
    const auto nanos = parts.size() >= 3 ? parse_integer<std::int32_t>(parts[1]) : std::nullopt;
    if (!seconds || !nanos) return fail(Code::invalid_argument, "nextToken is not one that this bridge gave");
    paging.after = Place{{*seconds, *nanos}, std::string(parts[2].begin(), token.end())};
  }
  return paging;
}

}  // namespace envd::bridge
