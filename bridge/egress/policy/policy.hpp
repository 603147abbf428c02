// A sandbox's outbound traffic policy, in E2B's terms or CubeSandbox's.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bridge/egress/policy/names.hpp"
#include "bridge/egress/policy/rules.hpp"
#include "rpc/json_object.hpp"

namespace envd::egress {

inline constexpr std::size_t longest_socks_credential = 255;

struct ProxyTls {
  bool enabled = false;
  std::string server_name;
  std::string ca_certificate;

  bool operator==(const ProxyTls&) const = default;
  void describe(Fields& f) {
    f.add("enabled", enabled).sparse("serverName", server_name).sparse("caCert", ca_certificate).validated(*this);
  }
  void validate(JsonObject& source);
};

// A sandbox's own SOCKS5 proxy.
struct SocksProxy {
  std::string address_text;
  HostAndPort address;  // parsed from the text
  std::string username;
  std::string password;
  std::optional<ProxyTls> tls;

  bool operator==(const SocksProxy&) const = default;
  void describe(Fields& f) {
    f.required("address", address_text).sparse("username", username).sparse("password", password).add("tls", tls);
    f.validated(*this);
  }
  void validate(JsonObject& source);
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
  Transforms transforms;
  std::vector<RequestRule> rules;
  std::optional<SocksProxy> proxy;
};

// The egress fields of a `network` object. `rules` has one of two shapes, and so is read apart from these.
struct PolicyFields {
  std::vector<std::string> allow_out;
  std::vector<std::string> deny_out;
  std::optional<std::vector<std::string>> dns_servers;
  std::optional<SocksProxy> proxy;

  void describe(Fields& f) {
    f.sparse("allowOut", allow_out)
        .sparse("denyOut", deny_out)
        .add("dnsServers", dns_servers)
        .add("egressProxy", proxy);
  }
};

inline constexpr auto policy_fields =
    std::to_array<std::string_view>({"allowOut", "denyOut", "dnsServers", "egressProxy", "rules"});

// Reads the egress fields of a `network` object. Errors are recorded in `network`, and never quote a value that may be
// a secret.
Policy read_policy(JsonObject& network, std::optional<bool> internet_access);
// The name of the first of `policy_fields` that the policy sets; empty if it sets none.
std::string_view first_rule(const Policy& policy);

// Serializes the egress fields as they were given, for the state file. Empty if there are none.
std::string saved_form(JsonObject& network, std::optional<bool> internet_access);
// Fails closed: text that cannot be parsed gives a policy that allows nothing.
Policy from_saved_form(std::string_view text);

// A policy as the API shows it, without secrets.
struct ShownPolicy {
  // CubeSandbox's rules go under `array_key`.
  explicit ShownPolicy(const Policy& policy, std::string_view array_key = "rules");

  PolicyFields fields;
  std::string_view rules_key = "rules";
  std::string rules;

  void describe(Fields& f) {
    fields.describe(f);
    f.raw(rules_key, rules);
  }
};

}  // namespace envd::egress
