#include "bridge/egress/policy/rules.hpp"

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
constexpr std::size_t max_hosts = 10;
constexpr std::size_t longest_host = 128;
constexpr std::size_t max_values = 20;
constexpr std::size_t max_secrets = 32;
constexpr std::size_t longest_header_name = 64;
constexpr std::size_t longest_value = 2048;
// This bridge's own limits.
constexpr std::size_t max_rules = 256;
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

// Validates the values of one E2B rule.
class TransformChecker {
 public:
  // `path` leads from `hosts` to the rule's `transform`.
  TransformChecker(JsonObject& hosts, std::string path) : hosts_(hosts), path_(std::move(path)) {}

  Transform check(HostRule::Changes given) {
    const HostRule::Body body = given.body.value_or(HostRule::Body());
    Transform found{.headers = std::move(given.headers), .form = body.form.value_or(StringMap())};
    std::set<std::string> seen;
    for (auto& [name, value] : found.headers) {
      value = std::string(trim(value));
      const bool is_new = seen.insert(to_lower(name)).second;
      check_entry("headers", name, value, is_new ? header_problem(name, value) : "is listed twice");
    }
    if (Result<JsonObject> json = JsonObject::parse(body.json)) {
      for (const std::string& pointer : json->keys()) found.json[pointer] = json->raw(pointer);
    } else {
      reject("body.json", "must be an object");
    }
    for (const auto& [pointer, value] : found.json) check_entry("body.json", pointer, value, pointer_problem(pointer));
    for (const auto& [name, value] : found.form)
      check_entry("body.form", name, value, name.empty() ? "has no name" : "");

    if (std::max({found.headers.size(), found.json.size(), found.form.size()}) > max_values)
      reject("headers", fmt::format("and each kind of body take at most {} entries", max_values));
    if (secrets_.size() > max_secrets) reject("headers", fmt::format("name over {} secrets", max_secrets));
    return found;
  }

 private:
  void reject(std::string_view name, std::string_view problem) {
    hosts_.reject(fmt::format("{}.{}", path_, name), problem);
  }

  void check_entry(std::string_view list, std::string_view key, std::string_view value, std::string problem) {
    const auto references = references_in(value);
    if (references) secrets_.insert(references->begin(), references->end());
    if (!references) problem = references.error().message;
    if (key.size() > longest_key) problem = fmt::format("has a name of over {} bytes", longest_key);
    if (contains(value, "${e2b.identity.")) problem = "names an identity token, and this bridge does not support iam";
    if (problem.empty()) problem = value_problem(value);
    if (!problem.empty()) reject(fmt::format("{}['{}']", list, excerpt(key)), problem);
  }

  JsonObject& hosts_;
  std::string path_;
  std::set<std::string> secrets_;
};

void normalize_host_field(JsonObject& match, std::string_view name, std::string& target) {
  if (target.empty()) return;
  std::optional<std::string> pattern = normalize_pattern(target);
  if (!pattern) pattern = normalize_host(trim(target));
  if (!pattern) match.reject(name, fmt::format("'{}' is not a host name, *.suffix or IPv4 address", excerpt(target)));
  target = pattern.value_or("");
}

// Normalizes the rule's path in the same way as the request paths that it is compared with.
void normalize_path_field(JsonObject& match, std::string& target) {
  if (target.empty() || target == "*") return;
  const bool is_prefix = target.ends_with('*');
  const std::optional<std::string> path = normalize_path(target.substr(0, target.size() - (is_prefix ? 1 : 0)));
  if (!path || contains(*path, "*") || contains(target, "?")) {
    match.reject("path", "must start with /, may have a * only at its end, and can have no query, dot segment or ;");
  }
  target = path.value_or("") + (is_prefix ? "*" : "");
}

}  // namespace

void Injection::validate(JsonObject& source) {
  secret = std::string(trim(secret.value_or("")));
  for (const std::string& text : {*secret, format}) {
    const std::string problem = header_problem(header, text);
    if (!problem.empty()) source.reject("header", fmt::format("'{}' {}", excerpt(header), problem));
  }
  if (!format.empty() && !contains(format, "${SECRET}")) source.reject("format", "has no ${SECRET}");
  if (const auto references = references_in(header_value(*this)); !references)
    source.reject("secret", references.error().message);
}

void RequestRule::Match::validate(JsonObject& source) {
  normalize_host_field(source, "sni", sni);
  normalize_host_field(source, "host", host);
  normalize_path_field(source, path);
  for (std::string& method : methods) {
    method = to_upper(trim(method));
    if (!is_token(method)) source.reject("method", fmt::format("has '{}', which is not one", excerpt(method)));
  }
  scheme = to_lower(trim(scheme));
  if (!scheme.empty() && scheme != "http" && scheme != "https") source.reject("scheme", "must be http or https");
  if (source.has("port") && (port < 1 || port > UINT16_MAX)) source.reject("port", "must be from 1 to 65535");
  if (port != 0 && scheme.empty()) source.reject("port", "needs a scheme");
}

void RequestRule::Action::validate(JsonObject& source) {
  if (!audit.empty() && audit != "none" && audit != "metadata" && audit != "full")
    source.reject("audit", "must be none, metadata or full");
  if (!allow) injections.clear();
  if (injections.size() > max_values) source.reject("inject", fmt::format("has over {} entries", max_values));
}

void RequestRule::validate(JsonObject& source) const {
  if (name.size() > longest_key) source.reject("name", fmt::format("is longer than {} bytes", longest_key));
  if (!action.injections.empty() && match.scheme == "http")
    source.reject("action.inject", "cannot go with the scheme http: secrets are sent only over verified TLS");
}

Transforms read_transforms(JsonObject& network) {
  Transforms transforms;
  JsonObject hosts = network.object("rules");
  const std::vector<std::string> keys = hosts.keys();
  if (keys.size() > max_hosts) network.reject("rules", fmt::format("has over {} hosts", max_hosts));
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
    std::vector<HostRule> rules;
    hosts.read(key, rules);
    if (rules.size() > 1) reject("has more than one rule");
    rules.resize(1);
    transforms[pattern] = TransformChecker(hosts, key + "[0].transform").check(std::move(rules[0].changes));
  }
  return transforms;
}

std::vector<RequestRule> read_request_rules(JsonObject& network) {
  std::vector<RequestRule> rules;
  network.read("rules", rules);
  if (rules.size() > max_rules) network.reject("rules", fmt::format("has over {} entries", max_rules));
  return rules;
}

}  // namespace envd::egress
