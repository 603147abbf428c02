// A sandbox's outbound traffic policy, in E2B's terms or CubeSandbox's.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bridge/egress/policy/names.hpp"
#include "rpc/json_object.hpp"

namespace envd::egress {

// E2B's rule for one host. Values may hold placeholders.
struct Transform {
  StringMap headers;
  StringMap json;  // JSON text, by JSON Pointer
  StringMap form;
  std::vector<std::string> secrets;  // secrets known to be inside those values
};

struct Injection {
  bool operator==(const Injection&) const = default;

  std::string header;
  std::string secret;
  std::string format;
};

// CubeSandbox's rule. An empty field matches anything.
struct RequestRule {
  bool operator==(const RequestRule&) const = default;

  std::string name;
  std::string sni;
  std::string host;
  std::vector<std::string> methods;
  std::string path;
  std::string scheme;
  std::uint16_t port = 0;

  bool allow = false;
  std::string audit;
  std::vector<Injection> injections;
};

inline constexpr std::size_t longest_socks_credential = 255;

struct SocksProxy {
  bool operator==(const SocksProxy&) const = default;

  HostAndPort address;
  std::string username;
  std::string password;
  bool tls = false;
  std::string server_name;
  std::string ca_certificate;
};

struct Policy {
  // Whether the policy denies by default, and allows only what is listed.
  bool is_closed() const { return denied.has_everything() && !is_open(); }
  // Whether every address is allowed.
  bool is_open() const { return denied.empty() || allowed.ranges.has_everything(); }
  // Whether this policy provably allows nothing that `other` denies. Entries are compared as text.
  bool is_within(const Policy& other) const;

  std::optional<bool> internet_access;
  std::vector<std::string> allow_out;  // as they were given
  std::vector<std::string> deny_out;
  Destinations allowed;
  RangeSet denied;
  std::optional<std::vector<Ipv4>> dns_servers;
  std::map<std::string, Transform, std::less<>> transforms;  // by pattern
  std::vector<RequestRule> rules;
  std::optional<SocksProxy> proxy;
};

inline constexpr auto policy_fields =
    std::to_array<std::string_view>({"allowOut", "denyOut", "dnsServers", "egressProxy", "rules"});

// Replaces a literal value when a policy is shown.
inline constexpr std::string_view redacted = "[redacted]";

// Reads the egress fields of a `network` object. Errors are recorded in `network`, and never quote a value that may be
// a secret.
Policy read_policy(JsonObject& network, std::optional<bool> internet_access);
// The name of the first of `policy_fields` that the policy sets; empty if it sets none.
std::string_view first_rule(const Policy& policy);

// Serializes the egress fields as they were given, for the state file. Empty if there are none.
std::string saved_form(JsonObject& network, std::optional<bool> internet_access);
// Fails closed: text that cannot be parsed gives a policy that allows nothing.
Policy from_saved_form(std::string_view text);

// Adds the egress fields to a `network` object, without secrets. CubeSandbox's rules go under `array_key`.
void write_policy(JsonWriter& json, const Policy& policy, std::string_view array_key = "rules");

}  // namespace envd::egress
