#include "bridge/egress/policy/decide.hpp"

#include <algorithm>

#include "rpc/egress.hpp"

namespace envd::egress {
namespace {

using enum Verdict::Action;

constexpr std::uint16_t http_port = 80;
constexpr std::uint16_t https_port = 443;

Verdict refusal(std::string_view rule, std::string reason) { return {refuse, std::string(rule), std::move(reason)}; }

Verdict refusal_by_sandbox(const Policy& policy, std::string_view what) {
  const std::string_view rule = policy.internet_access == false ? "allow_internet_access" : "denyOut";
  return refusal(rule, fmt::format("{} is denied, and allowOut does not have it", what));
}

Verdict refusal_by_ceiling(std::string_view what) {
  return refusal("--egress-only", fmt::format("{} is not among what this host allows", what));
}

bool names_host(const RequestRule& rule, std::string_view host) {
  return !host.empty() && (matches(rule.match.host, host) || matches(rule.match.sni, host));
}

bool claims_port(const RequestRule& rule, std::uint16_t port) {
  if (rule.match.port != 0) return port == rule.match.port;
  return (port == http_port && rule.match.scheme != "https") || (port == https_port && rule.match.scheme != "http");
}

bool has_rules_for(const Policy& policy, std::string_view host, std::uint16_t port) {
  return std::ranges::any_of(
      policy.rules, [&](const RequestRule& rule) { return names_host(rule, host) && claims_port(rule, port); });
}

bool may_allow(const RequestRule& rule, std::string_view host) {
  return rule.action.allow && (names_host(rule, host) || (rule.match.host.empty() && rule.match.sni.empty()));
}

// Whether a rule denies all of a host before any could allow some of it.
bool is_denied_outright(const Policy& policy, std::string_view host) {
  for (const RequestRule& rule : policy.rules) {
    if (may_allow(rule, host)) return false;
    const bool is_for_all =
        rule.match.sni.empty() && rule.match.methods.empty() && rule.match.path.empty() && rule.match.scheme.empty();
    if (is_for_all && !host.empty() && matches(rule.match.host, host)) return true;
  }
  return false;
}

// Inspect only on ports where the client is known to send first, and only if the SNI or Host could change the verdict.
bool is_worth_inspecting(const Policy& policy, const Bounds& bounds, std::uint16_t port) {
  if (std::ranges::any_of(policy.rules, [&](const RequestRule& rule) { return claims_port(rule, port); })) return true;
  const bool has_names = !policy.allowed.patterns.empty() || (bounds.ceiling && !bounds.ceiling->patterns.empty());
  return port == https_port ? has_names || !policy.transforms.empty() : port == http_port && has_names;
}

// Decides as if the flow's host name were `name`, which may be empty.
Verdict decide_as(const Policy& policy, const Bounds& bounds, const Flow& flow, const std::string& name) {
  const std::string address = ipv4_text(flow.address);
  const std::string& host = name.empty() ? address : name;
  const bool is_readable = flow.protocol == Protocol::http || flow.protocol == Protocol::tls;
  const bool is_ruled = has_rules_for(policy, host, flow.port);
  // A stand-in is a fake address from our DNS, so it does not identify the destination.
  const bool has_address = !is_fake_address(flow.address);
  if (!has_address && name.empty()) return refusal("address", "the address is reserved");

  Verdict verdict{splice, "default"};
  bool needs_name = !has_address;
  if (is_ruled) {
    verdict = {intercept, "rules"};
    needs_name = true;
  } else if (is_denied_outright(policy, host)) {
    return refusal("rules", fmt::format("a rule denies {}", host));
  } else if (policy.allowed.has_name(name)) {
    verdict.rule = "allowOut";
    needs_name = true;
  } else if (has_address && policy.allowed.ranges.contains(flow.address)) {
    verdict.rule = "allowOut";
  } else if (has_address ? policy.denied.contains(flow.address) : !policy.is_open()) {
    return refusal_by_sandbox(policy, host);
  }

  // Dialling a name means resolving it, which both the sandbox's policy and --egress-only must allow.
  const bool is_name_under_ceiling = !bounds.ceiling || bounds.ceiling->has_name(name);
  if (needs_name && !name.empty() && !is_name_under_ceiling) return refusal_by_ceiling(name);
  const bool may_resolve = is_name_under_ceiling && (needs_name || !policy.is_closed());
  if (bounds.ceiling && !(has_address && bounds.ceiling->ranges.contains(flow.address))) {
    if (!may_resolve) return refusal_by_ceiling(is_name_under_ceiling ? address : host);
    needs_name = true;
  }

  // Omitting the SNI or Host must not bypass the rules for that host.
  const auto is_ruled_here = [&](const std::string& known) { return has_rules_for(policy, known, flow.port); };
  if ((is_ruled && !is_readable) ||
      (!is_ruled && name.empty() && std::ranges::any_of(flow.known_names, is_ruled_here))) {
    return refusal("rules", "the host has rules, and the connection is not HTTP or TLS that names it");
  }

  const bool is_transformed = flow.protocol == Protocol::tls && flow.port == https_port && transform_for(policy, name);
  if (needs_name || (is_transformed && may_resolve)) verdict.name = name;
  // A later request on the same connection could name another host.
  if (is_transformed || (needs_name && flow.protocol == Protocol::http)) verdict.action = intercept;
  return verdict;
}

}  // namespace

std::optional<Verdict> forbid(const Bounds& bounds, Ipv4 address, bool is_own) {
  const std::string_view use = special_use(address);
  // Allowing a range that contains the host does not allow the host itself; only a /32 does.
  const auto opens = [&](const Range& range) {
    return range.contains(address) && (!is_own || range.first == range.last);
  };
  if ((use.empty() && !is_own) || (use == "private" && std::ranges::any_of(bounds.reach, opens))) return std::nullopt;
  const bool is_plainly_own = is_own && (use.empty() || use == "private");
  return refusal("address", fmt::format("{} is {}", ipv4_text(address), is_plainly_own ? "the host's own" : use));
}

Verdict decide(const Policy& policy, const Bounds& bounds, const Flow& flow) {
  if (!is_fake_address(flow.address)) {
    if (auto forbidden = forbid(bounds, flow.address, flow.is_own)) return std::move(*forbidden);
  }
  if (flow.protocol != Protocol::unread) return decide_as(policy, bounds, flow, flow.name);
  if (is_worth_inspecting(policy, bounds, flow.port)) return {inspect};

  // With no SNI or Host, try each name that the guest resolved to this address.
  Verdict verdict = refusal("", "");
  for (const std::string& name : flow.known_names) {
    verdict = decide_as(policy, bounds, flow, name);
    if (verdict.action != refuse) return verdict;
  }
  return flow.known_names.empty() ? decide_as(policy, bounds, flow, "") : verdict;
}

bool may_continue(const Policy& policy, const Bounds& bounds, Flow flow, Verdict::Action action) {
  const auto passes = [&] {
    const Verdict::Action now = decide(policy, bounds, flow).action;
    return now == splice || (now == intercept && action == intercept);
  };
  if (is_dns_for_bridge(policy, bounds, flow)) return false;
  if (decide(policy, bounds, flow).action != inspect) return passes();
  // It is too late to read the SNI or Host, so the flow must be allowed under every name known for its address.
  flow.protocol = flow.port == http_port ? Protocol::http : Protocol::tls;
  if (flow.known_names.empty()) return policy.rules.empty() && passes();
  return std::ranges::all_of(flow.known_names, [&](const std::string& name) {
    flow.name = name;
    return passes();
  });
}

bool is_dns_for_bridge(const Policy& policy, const Bounds& bounds, const Flow& flow) {
  const bool are_names_restricted = policy.is_closed() || policy.dns_servers || bounds.ceiling;
  return flow.port == dns_port && (flow.address == egress_resolver || are_names_restricted);
}

Verdict decide_server(const Bounds& bounds, const Flow& flow) {
  if (auto forbidden = forbid(bounds, flow.address, flow.is_own)) return std::move(*forbidden);
  return decide_as({}, bounds, flow, flow.name);
}

Verdict decide_query(const Policy& policy, const Bounds& bounds, std::string_view name) {
  if (policy.dns_servers && policy.dns_servers->empty()) return refusal("dnsServers", "the list is empty");
  if (bounds.ceiling && !bounds.ceiling->has_name(name)) return refusal_by_ceiling(name);
  if (policy.allowed.has_name(name)) return {splice, "allowOut"};
  if (!policy.is_closed()) return {splice, "default"};
  const auto names_it = [&](const RequestRule& rule) { return names_host(rule, name); };
  const auto allows_it = [&](const RequestRule& rule) { return may_allow(rule, name); };
  if (std::ranges::none_of(policy.rules, names_it)) return refusal_by_sandbox(policy, name);
  return {is_denied_outright(policy, name) || std::ranges::none_of(policy.rules, allows_it) ? intercept : splice,
          "rules"};
}

const Transform* transform_for(const Policy& policy, std::string_view name) {
  for (std::string pattern(name); !pattern.empty(); pattern = wider(pattern)) {
    if (const auto found = policy.transforms.find(pattern); found != policy.transforms.end()) return &found->second;
  }
  return nullptr;
}

bool has_request_rules(const Policy& policy, const Flow& flow) { return has_rules_for(policy, flow.host(), flow.port); }

}  // namespace envd::egress
