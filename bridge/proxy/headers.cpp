#include "bridge/proxy/headers.hpp"

#include <algorithm>
#include <array>

#include "base/secret.hpp"
#include "base/text.hpp"
#include "rpc/http/relaying.hpp"

namespace envd::bridge {
namespace {

using namespace std::string_view_literals;

constexpr std::array traffic_token_names = {"e2b-traffic-access-token"sv, "cube-traffic-access-token"sv};
// A browser remembers these for the whole origin.
constexpr std::array of_the_origin = {"set-cookie"sv, "service-worker-allowed"sv,    "alt-svc"sv,
                                      "nel"sv,        "strict-transport-security"sv, "report-to"sv};

template <class Names>
bool is_among(std::string_view name, const Names& names) {
  return std::ranges::find(names, name) != names.end();
}

std::optional<Team> owner_of_key(std::string_view name, std::string_view value, const Keys& keys) {
  if (equals_ignoring_case(name, "X-API-Key")) return keys.team_with(value);
  const auto [scheme, credential] = cut(value, ' ');
  if (!equals_ignoring_case(name, "Authorization") || !equals_ignoring_case(scheme, "Bearer")) return std::nullopt;
  return keys.team_with(trim(credential));
}

bool carries(const http::Headers& headers, std::string_view name, std::string_view secret) {
  const std::string_view given = headers.get(name);
  return !given.empty() && secrets_equal(given, secret);
}

// h2c upgrades are not forwarded, since later requests on the connection would bypass the bridge's checks.
bool asks_for_upgrade(const http::RequestHead& request) {
  return request.version == 11 && request.method == "GET" && request.headers.has_token("Connection", "Upgrade") &&
         request.headers.find("Upgrade") && !request.headers.has_token("Upgrade", "h2c");
}

void pass_on_upgrade(const http::RequestHead& request, http::Headers& headers) {
  if (!asks_for_upgrade(request)) return;
  headers.add("Connection", "Upgrade");
  headers.add("Upgrade", request.headers.joined("Upgrade"));
}

void describe_arrival(http::Headers& headers, std::uint16_t port, const Access& access, const Arrival& arrival) {
  add_forwarded_for(headers, arrival.client_ip);
  if (!headers.find("X-Forwarded-Proto")) headers.add("X-Forwarded-Proto", arrival.encrypted ? "https" : "http");
  if (access.masked_host.empty()) return;
  headers.set("X-Forwarded-Host", headers.get("Host"));
  headers.set("Host", expand_host_mask(access.masked_host, port));
}

std::string without_domain(std::string_view cookie) {
  const auto [pair, attributes] = cut(cookie, ';');
  std::string kept(pair);
  for (const std::string_view attribute : split(attributes, ';')) {
    if (attribute.empty() || equals_ignoring_case(trim(cut(attribute, '=').first), "Domain")) continue;
    kept.append(";").append(attribute);
  }
  return kept;
}

}  // namespace

std::string expand_host_mask(std::string mask, std::uint16_t port) {
  constexpr std::string_view variable = "${PORT}";
  for (std::size_t at = 0; (at = mask.find(variable, at)) != std::string::npos;) {
    mask.replace(at, variable.size(), std::to_string(port));
  }
  return mask;
}

void add_forwarded_for(http::Headers& headers, std::string_view client_ip) {
  if (client_ip.empty()) return;
  const std::string earlier = headers.joined("X-Forwarded-For");
  headers.set("X-Forwarded-For", fmt::format("{}{}{}", earlier, earlier.empty() ? "" : ", ", client_ip));
}

std::optional<Team> team_of(const http::Headers& headers, const Keys& keys) {
  for (const auto& [name, value] : headers) {
    if (std::optional<Team> team = owner_of_key(name, value, keys)) return team;
  }
  return std::nullopt;
}

bool has_access_token(const http::Headers& headers, const Access& access) {
  return carries(headers, "X-Access-Token", access.access_token);
}

bool has_traffic_token(const http::Headers& headers, const Access& access) {
  return std::ranges::any_of(traffic_token_names,
                             [&](std::string_view name) { return carries(headers, name, access.traffic_token); });
}

std::optional<std::uint64_t> forwards_left(const http::RequestHead& request) {
  if (request.method != "OPTIONS" && request.method != "TRACE") return std::nullopt;
  return parse_integer<std::uint64_t>(request.headers.get("Max-Forwards"));
}

http::RequestHead head_for_guest(const http::RequestHead& request, const Destination& destination, const Access& access,
                                 const Arrival& arrival, const Keys& keys) {
  // The code port gets the token too: it is served by the agent, or by a server with the agent's uid that needs the
  // token to call /envs.
  const bool reaches_agent = destination.port == agent_port || destination.port == code_port;
  http::RequestHead head{request.method, destination.target};
  for (const auto& [spelling, value] : http::end_to_end(request.headers)) {
    const std::string name = to_lower(spelling);
    if (is_among(name, traffic_token_names) || equals_ignoring_case(name, peer_header) ||
        owner_of_key(name, value, keys))
      continue;
    if (name != "x-access-token" || reaches_agent) head.headers.add(spelling, value);
  }
  pass_on_upgrade(request, head.headers);
  if (destination.port != agent_port) describe_arrival(head.headers, destination.port, access, arrival);
  // Via marks the request as relayed. Without it, an agent on a Unix socket requires no token from its own uid.
  head.headers.add("Via", fmt::format("{}.{} envd-bridge", request.version / 10, request.version % 10));
  if (const auto hops = forwards_left(request); hops > 0U) head.headers.set("Max-Forwards", std::to_string(*hops - 1));
  return head;
}

http::RequestHead head_for_bridge(const http::RequestHead& request) {
  http::RequestHead head{request.method, request.target};
  head.headers = http::end_to_end(request.headers);
  pass_on_upgrade(request, head.headers);
  return head;
}

http::Headers headers_for_client(const http::Headers& answer, RoutedBy routed_by) {
  const bool shares_origin = routed_by != RoutedBy::host;
  http::Headers headers;
  for (const auto& [spelling, value] : http::end_to_end(answer)) {
    const std::string name = to_lower(spelling);
    if (shares_origin && is_among(name, of_the_origin)) continue;
    // Browsers apply this one to the whole registered domain, and so to every sandbox.
    if (name == "clear-site-data") continue;
    if (equals_ignoring_case(name, authenticated_header)) continue;
    headers.add(spelling, name == "set-cookie" ? without_domain(value) : value);
  }
  // An additional Content-Security-Policy can only tighten the guest's own.
  if (shares_origin) headers.add("Content-Security-Policy", "sandbox");
  return headers;
}

}  // namespace envd::bridge
