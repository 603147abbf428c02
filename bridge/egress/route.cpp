#include "bridge/egress/route.hpp"

#include <algorithm>

#include "bridge/egress/resolver.hpp"

namespace envd::egress {
namespace {

// The guest's connect() has succeeded, so it will not try a name's other addresses by itself.
constexpr std::size_t max_attempts = 3;

using Outcome = std::variant<Route, Problem>;

Task<Outcome> dial_route(const Options& options, HostAndPort target, Ipv4 address, std::string rule) {
  Result<Dialled> dialled = co_await dial_out(options.proxy, std::move(target));
  if (!dialled) co_return Problem{std::move(rule), dialled.error().message, 502};
  co_return Route{std::move(dialled->socket), {.input = std::move(dialled->input)}, address};
}

Task<Outcome> through_own_proxy(const Options& options, SocksProxy proxy, HostAndPort target, Ipv4 address) {
  const Result<std::string> place = co_await locate_server(options, proxy.address);
  if (!place) co_return Problem{"egressProxy", place.error().message, 502};
  const HostAndPort first_hop{*place, proxy.address.port};
  Outcome outcome = co_await dial_route(options, first_hop, address, "egressProxy");
  if (auto* route = std::get_if<Route>(&outcome)) {
    ProxyTls tls = proxy.tls.value_or(ProxyTls());
    if (tls.enabled && tls.server_name.empty()) tls.server_name = proxy.address.host;
    route->upstream.socks = {target.host,    target.port,     proxy.username,
                             proxy.password, tls.server_name, tls.ca_certificate};
  }
  co_return std::move(outcome);
}

// The addresses to try for `name`. The guest's choice comes first, if this host's resolver gave it that address.
Task<Result<std::vector<Ipv4>>> candidates_for(const SandboxContext& sandbox, Ipv4 chosen, const std::string& name) {
  std::vector<Ipv4> known = sandbox.names.addresses_of(name);
  const auto place = std::ranges::find(known, chosen);
  if (place == known.end() || is_fake_address(chosen))
    co_return co_await addresses_of(name, sandbox.trusted_dns_servers());
  std::rotate(known.begin(), place, place + 1);
  co_return known;
}

}  // namespace

Task<Outcome> find_route(SandboxContext& sandbox, Flow flow, Verdict verdict) {
  const Options& options = sandbox.host.options;
  const Policy& policy = sandbox.policy;
  const auto reach = [&options, proxy = policy.proxy](const HostAndPort& target, Ipv4 address) {
    return proxy ? through_own_proxy(options, *proxy, target, address) : dial_route(options, target, address, "server");
  };
  // A proxy may resolve the name only if the policy would allow every address that it could resolve to.
  const bool is_name_enough =
      policy.is_open() || policy.allowed.has_name(verdict.name) || has_request_rules(policy, flow);
  if (verdict.name.empty() || (is_name_enough && (policy.proxy || options.proxy_resolves))) {
    const HostAndPort target{verdict.name.empty() ? ipv4_text(flow.address) : verdict.name, flow.port};
    co_return co_await reach(target, flow.address);
  }

  const Result<std::vector<Ipv4>> addresses = co_await candidates_for(sandbox, flow.address, verdict.name);
  if (!addresses) co_return Problem{"resolver", addresses.error().message, 502};
  Outcome outcome;
  std::size_t attempts = 0;
  flow.known_names = {verdict.name};
  for (const Ipv4 address : *addresses) {
    flow.address = address;
    flow.is_own = is_own_address(address);
    verdict = forbid(sandbox.bounds(), address, flow.is_own).value_or(decide(sandbox.policy, sandbox.bounds(), flow));
    if (verdict.action == Verdict::Action::refuse) {
      if (attempts == 0) outcome = Problem{verdict.rule, verdict.reason, 403};
      continue;
    }
    const HostAndPort server{ipv4_text(address), flow.port};
    outcome = co_await reach(server, address);
    if (std::holds_alternative<Route>(outcome) || ++attempts == max_attempts) break;
  }
  co_return std::move(outcome);
}

Task<Result<std::string>> locate_server(const Options& options, HostAndPort server) {
  const std::string name = parse_ipv4(server.host) ? "" : server.host;
  if (!name.empty()) {
    const Verdict on_name = decide_query({}, options.bounds, name);
    if (on_name.action == Verdict::Action::refuse) co_return Error(Code::invalid_argument, on_name.reason);
    if (options.proxy_resolves) co_return name;
  }
  CO_TRY_LET(addresses, co_await addresses_of(server.host));
  Verdict verdict;
  for (const Ipv4 address : addresses) {
    verdict = decide_server(options.bounds, {address, server.port, is_own_address(address), {}, Protocol::other, name});
    if (verdict.action != Verdict::Action::refuse) co_return ipv4_text(address);
  }
  co_return Error(Code::invalid_argument, verdict.reason);
}

Result<> check_dns_server(const Options& options, Ipv4 server) {
  if (options.proxy) return fail(Code::unimplemented, "dnsServers cannot be reached through this host's proxy");
  const Verdict verdict = decide_server(options.bounds, {server, dns_port, is_own_address(server)});
  if (verdict.action == Verdict::Action::refuse) return fail(Code::invalid_argument, "dnsServers: {}", verdict.reason);
  return {};
}

}  // namespace envd::egress
