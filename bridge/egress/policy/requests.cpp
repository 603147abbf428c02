#include "bridge/egress/policy/requests.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "rpc/http/url.hpp"

namespace envd::egress {
namespace {

RequestVerdict refusal(std::string rule, std::string reason) { return {false, std::move(rule), std::move(reason)}; }

bool matches_but_for_path(const RequestRule& rule, const Flow& flow, std::string_view method) {
  const bool is_tls = flow.protocol == Protocol::tls;
  const RequestRule::Match& match = rule.match;
  // Unless it names a port, an allow rule covers only the scheme's default port, and a deny rule covers all ports.
  const bool is_its_port =
      match.port != 0 ? match.port == flow.port : !rule.action.allow || flow.port == (is_tls ? 443 : 80);
  return is_its_port && (match.host.empty() || matches(match.host, flow.host())) &&
         (match.sni.empty() || (is_tls && matches(match.sni, flow.host()))) &&
         (match.scheme.empty() || (match.scheme == "https") == is_tls) &&
         (match.methods.empty() || std::ranges::count(match.methods, method) > 0);
}

bool matches_path(std::string_view pattern, std::string_view path) {
  return pattern.ends_with('*') ? path.starts_with(pattern.substr(0, pattern.size() - 1)) : path == pattern;
}

RequestVerdict apply_rules(const Policy& policy, const Flow& flow, std::string_view method, std::string_view raw_path) {
  const std::optional<std::string> path = normalize_path(raw_path);
  for (std::size_t i = 0; i < policy.rules.size(); ++i) {
    const RequestRule& rule = policy.rules[i];
    if (!matches_but_for_path(rule, flow, method)) continue;
    std::string name = fmt::format("rules[{}]{}{}", i, rule.name.empty() ? "" : " ", rule.name);
    const bool needs_path = !rule.match.path.empty() && rule.match.path != "*" && rule.match.path != "/*";
    if (needs_path && !path) return refusal(std::move(name), "servers differ on what this path means");
    if (needs_path && !matches_path(rule.match.path, *path)) continue;
    if (!rule.action.allow) return refusal(std::move(name), "the rule denies this request");
    RequestVerdict verdict{.allow = true, .rule = std::move(name), .is_audited = rule.action.audit != "none"};
    for (const Injection& injection : rule.action.injections) {
      verdict.transform.headers[injection.header] = header_value(injection);
      verdict.transform.secrets.push_back(*injection.secret);
    }
    return verdict;
  }
  return refusal("rules", "no rule for this host matches the request");
}

}  // namespace

RequestVerdict decide_request(const Policy& policy, const Flow& flow, const HttpRequest& request) {
  if (normalize_host(without_port(request.host)) != flow.host()) {
    return refusal("host", fmt::format("the connection is for {}, and the request is not", flow.host()));
  }
  const std::string method = to_upper(request.method);
  if (method == "CONNECT") return refusal("method", "CONNECT would carry requests that no rule sees");
  // A server that pastes "@host/" onto a URL would send the request elsewhere.
  if (!request.path.starts_with('/') && request.path != "*")
    return refusal("path", "the request's target is not a path");

  RequestVerdict verdict{.allow = true, .rule = "host"};
  if (has_request_rules(policy, flow)) {
    verdict = apply_rules(policy, flow, method, request.path);
  } else if (const Transform* transform = transform_for(policy, flow.name)) {
    verdict = {.allow = true, .rule = "rules", .transform = *transform};
  }
  // Inject secrets only over TLS, and never into TRACE or TRACK, whose response echoes the request.
  if (flow.protocol != Protocol::tls || method == "TRACE" || method == "TRACK") verdict.transform = {};
  return verdict;
}

std::string header_value(const Injection& injection) {
  constexpr std::string_view variable = "${SECRET}";
  if (injection.format.empty()) return *injection.secret;
  std::string value = injection.format;
  if (const std::size_t at = value.find(variable); at != std::string::npos) {
    value.replace(at, variable.size(), *injection.secret);
  }
  return value;
}

std::optional<std::string> normalize_path(std::string_view path) {
  if (!path.starts_with('/') || contains(path, "#")) return std::nullopt;
  const auto is_unclear = [](unsigned char c) { return c < ' ' || c == '/' || c == '\\' || c == ';'; };
  std::string normal;
  for (const std::string_view encoded : split(path, '/')) {
    const Result<std::string> segment = http::percent_decode(encoded);
    if (!segment || *segment == "." || *segment == ".." || std::ranges::any_of(*segment, is_unclear)) {
      return std::nullopt;
    }
    if (!segment->empty()) normal.append("/").append(*segment);
  }
  if (path.ends_with('/')) normal.push_back('/');
  return normal;
}

}  // namespace envd::egress
