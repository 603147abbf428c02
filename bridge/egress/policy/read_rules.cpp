#include "bridge/egress/policy/read_rules.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/egress/policy/placeholders.hpp"
#include "bridge/egress/policy/requests.hpp"
#include "rpc/http/relaying.hpp"

namespace envd::egress {
namespace {

// E2B's limits, and CubeSandbox's on a secret.
constexpr std::size_t most_hosts = 10;
constexpr std::size_t longest_host = 128;
constexpr std::size_t most_values = 20;
constexpr std::size_t most_secrets = 32;
constexpr std::size_t longest_header_name = 64;
constexpr std::size_t longest_value = 2048;
// This bridge's own limits.
constexpr std::size_t most_rules = 256;
constexpr std::size_t longest_key = 256;

bool is_token(std::string_view text) {
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~";
  return !text.empty() && to_lower(text).find_first_not_of(allowed) == std::string::npos;
}

// These three return a description of the problem, or an empty string.
std::string value_problem(std::string_view value) {
  if (value.size() > longest_value) return fmt::format("is longer than {} bytes", longest_value);
  if (contains(value, redacted)) return fmt::format("has '{}', which is how GET hides a value", redacted);
  return "";
}

std::string header_problem(std::string_view name, std::string_view value) {
  if (!is_token(name) || name.size() > longest_header_name) {
    return fmt::format("is not a header's name of at most {} characters", longest_header_name);
  }
  if (http::is_hop_by_hop(name) || equals_ignoring_case(name, "Host")) return "is a header that a rule cannot set";
  const auto is_control = [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7F; };
  return std::ranges::any_of(value, is_control) ? "has a control character" : value_problem(value);
}

std::string pointer_problem(std::string_view pointer) {
  bool is_valid = pointer.starts_with('/');
  for (std::size_t at = 0; (at = pointer.find('~', at)) != std::string_view::npos;) {
    const std::string_view escape = pointer.substr(at++, 2);
    is_valid &= escape == "~0" || escape == "~1";
  }
  return is_valid ? "" : "is not a JSON Pointer to a member, such as /key";
}

void reject_unknown_fields(JsonObject& network, const JsonObject& rule) {
  if (const auto name = rule.first_unread()) network.reject("rules", fmt::format("has the unknown field {}", *name));
}

class TransformReader {
 public:
  Transform read(JsonObject transform) {
    Transform found;
    std::set<std::string> seen;
    transform.read("headers", found.headers);
    for (auto& [name, value] : found.headers) {
      value = std::string(trim(value));
      const bool is_new = seen.insert(to_lower(name)).second;
      check(transform, "headers", name, value, is_new ? header_problem(name, value) : "is listed twice");
    }
    JsonObject body = transform.object("body");
    JsonObject json = body.object("json");
    for (const std::string& pointer : json.keys()) {
      const std::string& value = found.json[pointer] = json.raw(pointer);
      check(body, "json", pointer, value, pointer_problem(pointer));
    }
    body.read("form", found.form);
    for (const auto& [name, value] : found.form) check(body, "form", name, value, name.empty() ? "has no name" : "");

    if (std::max({found.headers.size(), found.json.size(), found.form.size()}) > most_values) {
      transform.reject("headers", fmt::format("and each kind of body take at most {} entries", most_values));
    }
    if (secrets_.size() > most_secrets) transform.reject("headers", fmt::format("name over {} secrets", most_secrets));
    return found;
  }

 private:
  void check(JsonObject& parent, std::string_view list, std::string_view key, std::string_view value,
             std::string problem) {
    const auto references = references_in(value);
    if (references) secrets_.insert(references->begin(), references->end());
    if (!references) problem = references.error().message;
    if (key.size() > longest_key) problem = fmt::format("has a name of over {} bytes", longest_key);
    if (contains(value, "${e2b.identity.")) problem = "names an identity token, and this bridge does not support iam";
    if (problem.empty()) problem = value_problem(value);
    if (!problem.empty()) parent.reject(fmt::format("{}['{}']", list, excerpt(key)), problem);
  }

  std::set<std::string> secrets_;
};

void read_pattern(JsonObject& match, std::string_view name, std::string& target) {
  match.read(name, target);
  if (target.empty()) return;
  std::optional<std::string> pattern = normalize_pattern(target);
  if (!pattern) pattern = normalize_host(trim(target));
  if (!pattern) match.reject(name, fmt::format("'{}' is not a host name, *.suffix or IPv4 address", excerpt(target)));
  target = pattern.value_or("");
}

// Normalizes the rule's path in the same way as the request paths that it is compared with.
void read_path(JsonObject& match, std::string& target) {
  match.read("path", target);
  if (target.empty() || target == "*") return;
  const bool is_prefix = target.ends_with('*');
  const std::optional<std::string> path = normalize_path(target.substr(0, target.size() - (is_prefix ? 1 : 0)));
  if (!path || contains(*path, "*") || contains(target, "?")) {
    match.reject("path", "must start with /, may have a * only at its end, and can have no query, dot segment or ;");
  }
  target = path.value_or("") + (is_prefix ? "*" : "");
}

void read_match(JsonObject match, RequestRule& rule) {
  read_pattern(match, "sni", rule.sni);
  read_pattern(match, "host", rule.host);
  read_path(match, rule.path);
  std::int64_t port = 0;
  match.read("method", rule.methods).read("scheme", rule.scheme).read("port", port);
  for (std::string& method : rule.methods) {
    method = to_upper(trim(method));
    if (!is_token(method)) match.reject("method", fmt::format("has '{}', which is not one", excerpt(method)));
  }
  rule.scheme = to_lower(trim(rule.scheme));
  if (!rule.scheme.empty() && rule.scheme != "http" && rule.scheme != "https") {
    match.reject("scheme", "must be http or https");
  }
  if (match.has("port") && (port < 1 || port > UINT16_MAX)) match.reject("port", "must be from 1 to 65535");
  if (port != 0 && rule.scheme.empty()) match.reject("port", "needs a scheme");
  rule.port = static_cast<std::uint16_t>(port);
}

void read_action(JsonObject& network, JsonObject action, RequestRule& rule) {
  action.require("allow", rule.allow).read("audit", rule.audit);
  if (!rule.audit.empty() && rule.audit != "none" && rule.audit != "metadata" && rule.audit != "full") {
    action.reject("audit", "must be none, metadata or full");
  }
  for (JsonObject& entry : action.objects("inject")) {
    Injection injection;
    entry.require("header", injection.header).require("secret", injection.secret).read("format", injection.format);
    injection.secret = std::string(trim(injection.secret));
    for (const std::string& text : {injection.secret, injection.format}) {
      const std::string problem = header_problem(injection.header, text);
      if (!problem.empty()) entry.reject("header", fmt::format("'{}' {}", excerpt(injection.header), problem));
    }
    if (!injection.format.empty() && !contains(injection.format, "${SECRET}"))
      entry.reject("format", "has no ${SECRET}");
    if (const auto references = references_in(header_value(injection)); !references) {
      entry.reject("secret", references.error().message);
    }
    reject_unknown_fields(network, entry);
    if (rule.allow) rule.injections.push_back(std::move(injection));
  }
  if (rule.injections.size() > most_values) action.reject("inject", fmt::format("has over {} entries", most_values));
  if (!rule.injections.empty() && rule.scheme == "http") {
    action.reject("inject", "cannot go with the scheme http: secrets are sent only over verified TLS");
  }
}

}  // namespace

std::map<std::string, Transform, std::less<>> read_transforms(JsonObject& network) {
  std::map<std::string, Transform, std::less<>> transforms;
  JsonObject hosts = network.object("rules");
  const std::vector<std::string> keys = hosts.keys();
  if (keys.size() > most_hosts) network.reject("rules", fmt::format("has over {} hosts", most_hosts));
  for (const std::string& key : keys) {
    const auto reject = [&](std::string_view problem) {
      network.reject("rules", fmt::format("has '{}', which {}", excerpt(key), problem));
    };
    const std::string pattern = normalize_pattern(key).value_or("*");
    if (pattern == "*" || pattern.size() > longest_host) {
      reject(fmt::format("is not a host name or *.suffix of at most {} characters", longest_host));
      break;
    }
    if (transforms.contains(pattern)) reject("is listed twice");
    Transform& transform = transforms[pattern];
    std::vector<JsonObject> rules = hosts.objects(key);
    if (rules.size() > 1) reject("has more than one rule");
    if (rules.empty()) continue;
    transform = TransformReader().read(rules[0].object("transform"));
    reject_unknown_fields(network, rules[0]);
  }
  return transforms;
}

std::vector<RequestRule> read_request_rules(JsonObject& network) {
  std::vector<RequestRule> rules;
  for (JsonObject& entry : network.objects("rules")) {
    RequestRule& rule = rules.emplace_back();
    entry.read("name", rule.name);
    if (rule.name.size() > longest_key) entry.reject("name", fmt::format("is longer than {} bytes", longest_key));
    read_match(entry.object("match"), rule);
    read_action(network, entry.object("action"), rule);
    reject_unknown_fields(network, entry);
  }
  if (rules.size() > most_rules) network.reject("rules", fmt::format("has over {} entries", most_rules));
  return rules;
}

}  // namespace envd::egress
