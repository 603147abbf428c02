#include "base/text.hpp"
#include "bridge/egress/policy/placeholders.hpp"
#include "bridge/egress/policy/policy.hpp"

namespace envd::egress {
namespace {

void write_if_set(JsonWriter& json, std::string_view name, std::string_view text) {
  if (!text.empty()) json.member(name, text);
}

// Any literal text may be a secret, unless it is as short as the "Bearer " before a placeholder.
bool is_safe_to_show(std::string_view value) {
  constexpr std::size_t longest_scheme = 12;
  const auto literal = fill_placeholders(value, [](const std::string&) { return std::string(); });
  return literal && literal->size() < value.size() && literal->size() <= longest_scheme;
}

void write_values(JsonWriter& json, std::string_view name, const StringMap& values, bool are_json) {
  json.key(name).begin_object();
  for (const auto& [key, value] : values) {
    if (has_randomized_placeholder(value)) continue;
    if (!is_safe_to_show(value)) {
      json.member(key, redacted);
    } else if (are_json) {
      json.key(key).raw(value);
    } else {
      json.member(key, value);
    }
  }
  json.end_object();
}

void write_transform(JsonWriter& json, const Transform& transform) {
  json.begin_object().key("transform").begin_object();
  write_values(json, "headers", transform.headers, false);
  if (!transform.json.empty() || !transform.form.empty()) {
    json.key("body").begin_object();
    if (!transform.json.empty()) write_values(json, "json", transform.json, true);
    if (!transform.form.empty()) write_values(json, "form", transform.form, false);
    json.end_object();
  }
  json.end_object().end_object();
}

void write_rule(JsonWriter& json, const RequestRule& rule) {
  json.begin_object().member("name", rule.name).key("match").begin_object();
  write_if_set(json, "sni", rule.sni);
  write_if_set(json, "host", rule.host);
  if (!rule.methods.empty()) write_strings(json, "method", rule.methods);
  write_if_set(json, "path", rule.path);
  write_if_set(json, "scheme", rule.scheme);
  if (rule.port != 0) json.member("port", rule.port);
  json.end_object().key("action").begin_object().member("allow", rule.allow);
  write_if_set(json, "audit", rule.audit);
  if (!rule.injections.empty()) {
    json.key("inject").begin_array();
    for (const Injection& injection : rule.injections) {
      json.begin_object().member("header", injection.header).end_object();
    }
    json.end_array();
  }
  json.end_object().end_object();
}

void write_proxy(JsonWriter& json, const SocksProxy& proxy) {
  json.key("egressProxy").begin_object().member("address", proxy.address.to_string());
  write_if_set(json, "username", proxy.username);
  if (proxy.tls) {
    write_if_set(json.key("tls").begin_object().member("enabled", true), "serverName", proxy.server_name);
    json.end_object();
  }
  json.end_object();
}

}  // namespace

void write_policy(JsonWriter& json, const Policy& policy, std::string_view array_key) {
  if (!policy.allow_out.empty()) write_strings(json, "allowOut", policy.allow_out);
  if (!policy.deny_out.empty()) write_strings(json, "denyOut", policy.deny_out);
  if (policy.dns_servers) {
    json.key("dnsServers").begin_array();
    for (const Ipv4 server : *policy.dns_servers) json.value(ipv4_text(server));
    json.end_array();
  }
  if (policy.proxy) write_proxy(json, *policy.proxy);
  if (!policy.transforms.empty()) {
    json.key("rules").begin_object();
    for (const auto& [pattern, transform] : policy.transforms) {
      write_transform(json.key(pattern).begin_array(), transform);
      json.end_array();
    }
    json.end_object();
  } else if (!policy.rules.empty()) {
    json.key(array_key).begin_array();
    for (const RequestRule& rule : policy.rules) write_rule(json, rule);
    json.end_array();
  }
}

}  // namespace envd::egress
