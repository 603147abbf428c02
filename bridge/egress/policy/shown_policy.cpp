#include "bridge/egress/policy/placeholders.hpp"
#include "bridge/egress/policy/policy.hpp"

namespace envd::egress {
namespace {

// Any literal text may be a secret, unless it is as short as the "Bearer " before a placeholder.
bool is_safe_to_show(std::string_view value) {
  constexpr std::size_t longest_scheme = 12;
  const auto literal = fill_placeholders(value, [](const std::string&) { return std::string(); });
  return literal && literal->size() < value.size() && literal->size() <= longest_scheme;
}

StringMap without_secrets(const StringMap& values, std::string_view replacement = redacted) {
  StringMap shown;
  for (const auto& [key, value] : values) {
    if (!has_randomized_placeholder(value)) shown[key] = is_safe_to_show(value) ? value : replacement;
  }
  return shown;
}

// An object whose values are JSON already.
std::string to_object(const StringMap& members) {
  std::string text;
  JsonWriter json(text);
  json.begin_object();
  for (const auto& [key, value] : members) json.key(key).raw(value);
  json.end_object();
  return text;
}

HostRule to_rule(const Transform& transform) {
  HostRule rule{{.headers = without_secrets(transform.headers)}};
  if (transform.json.empty() && transform.form.empty()) return rule;
  HostRule::Body& body = rule.changes.body.emplace();
  if (!transform.json.empty()) body.json = to_object(without_secrets(transform.json, json_quote(redacted)));
  if (!transform.form.empty()) body.form = without_secrets(transform.form);
  return rule;
}

std::vector<RequestRule> without_secrets(std::vector<RequestRule> rules) {
  for (RequestRule& rule : rules) {
    for (Injection& injection : rule.action.injections) injection = {.header = injection.header};
  }
  return rules;
}

// Names each field that may be shown, so that a new one stays hidden.
SocksProxy without_secrets(const SocksProxy& proxy) {
  SocksProxy shown{.address_text = proxy.address_text, .username = proxy.username};
  if (proxy.tls) shown.tls = ProxyTls{.enabled = proxy.tls->enabled, .server_name = proxy.tls->server_name};
  return shown;
}

}  // namespace

ShownPolicy::ShownPolicy(const Policy& policy, std::string_view array_key)
    : fields{.allow_out = policy.allow_out, .deny_out = policy.deny_out} {
  if (policy.dns_servers) {
    fields.dns_servers.emplace();
    for (const Ipv4 server : *policy.dns_servers) fields.dns_servers->push_back(ipv4_text(server));
  }
  if (policy.proxy) fields.proxy = without_secrets(*policy.proxy);

  if (!policy.transforms.empty()) {
    StringMap by_host;
    for (const auto& [pattern, transform] : policy.transforms)
      by_host[pattern] = to_plain_json(std::vector{to_rule(transform)});
    rules = to_object(by_host);
  } else if (!policy.rules.empty()) {
    rules_key = array_key;
    rules = to_plain_json(without_secrets(policy.rules));
  }
}

}  // namespace envd::egress
