#include "rpc/http/relaying.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.hpp"

namespace envd::http {

bool is_hop_by_hop(std::string_view name) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"connection", "keep-alive", "proxy-connection", "te", "trailer", "upgrade", "transfer-encoding",
       "content-length", "expect", "proxy-authorization", "http2-settings"});
  return std::ranges::any_of(names, [&](std::string_view known) { return equals_ignoring_case(name, known); });
}

Headers end_to_end(const Headers& headers) {
  std::set<std::string> named;
  for (const auto& [name, value] : headers) {
    if (!equals_ignoring_case(name, "Connection")) continue;
    for (const std::string_view option : split(value, ',')) named.insert(to_lower(trim(option)));
  }
  named.erase("host");  // the next server must see the Host that this one checked
  Headers kept;
  for (const auto& [name, value] : headers) {
    if (!is_hop_by_hop(name) && !named.contains(to_lower(name))) kept.add(name, value);
  }
  return kept;
}

}  // namespace envd::http
