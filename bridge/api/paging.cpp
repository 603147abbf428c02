#include "bridge/api/paging.hpp"

#include "base/text.hpp"
#include "bridge/api/dialects/seacloud.hpp"

namespace envd::bridge {

Result<Paging> read_paging(const Call& call) {
  Paging paging;
  if (const std::string_view text = call.query.get("limit"); !text.empty()) {
    const auto limit = parse_integer<std::size_t>(text);
    if (!limit || *limit == 0) return fail(Code::invalid_argument, "limit must be a number from 1 up");
    paging.limit = std::min(*limit, largest_page);
  }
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
