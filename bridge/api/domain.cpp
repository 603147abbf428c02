#include "bridge/api/domain.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/text.hpp"
#include "rpc/address.hpp"

namespace envd::bridge {
namespace {

constexpr std::array<std::string_view, 4> of_e2b = {"e2b.app", "e2b.dev", "e2b.pro", "e2b-staging.dev"};

// Whether the domain could be the operator's own. A single label may be a top-level domain, where anyone could register
// 3000-ID.NAME.
bool is_operators(std::string_view domain) {
  const std::string_view name = cut(domain, ':').first;
  const auto is_below = [&](std::string_view other) {
    return name == other || name.ends_with(fmt::format(".{}", other));
  };
  return is_domain(domain) && contains(name, ".") && !is_ip_address(name) && std::ranges::none_of(of_e2b, is_below);
}

}  // namespace

bool is_domain(std::string_view text) {
  const auto allowed = [](char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '.'; };
  const auto [name, port] = cut(text, ':');
  return !name.empty() && name[0] != '.' && std::ranges::all_of(name, allowed) &&
         (name == text || parse_integer<std::uint16_t>(port));
}

std::string sandbox_domain(const DomainHints& hints, std::string_view host) {
  if (!hints.flag.empty()) return hints.flag;
  if (is_operators(hints.variable)) return hints.variable;

  std::string name = to_lower(trim(cut(host, ',').first));
  std::string port;
  if (const std::size_t colon = name.rfind(':'); colon != std::string::npos && !name.ends_with(']')) {
    if (parse_integer<std::uint16_t>(name.substr(colon + 1))) port = name.substr(colon);
    name.resize(colon);
  }
  if (name.ends_with('.')) name.pop_back();

  // SDKs that are given only E2B_DOMAIN call api.DOMAIN.
  if (name.starts_with("api.") && is_operators(name.substr(4))) return name.substr(4) + port;
  if (name == "api.localhost") return "localhost" + port;
  if (is_operators(hints.wildcard)) return hints.wildcard + port;
  if (is_operators(name)) return name + port;
  // Names under .localhost resolve to the client's own machine, and names under .invalid never resolve.
  const bool is_local = name == "localhost" || name == "[::1]" || is_loopback_ip(name);
  return is_local ? "sandbox.localhost" + port : "sandbox.invalid";
}

}  // namespace envd::bridge
