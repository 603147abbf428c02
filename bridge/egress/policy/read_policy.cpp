#include "base/log.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/egress/policy/policy.hpp"
#include "rpc/address.hpp"

namespace envd::egress {
namespace {

constexpr std::size_t max_entries = 8192;
constexpr std::size_t max_names = 1024;
constexpr std::size_t max_dns_servers = 10;
constexpr std::size_t longest_ca_certificate = 8192;
constexpr Range everything{0, ~Ipv4()};

// Egress carries no IPv6, so an IPv6 entry has no effect. Entries that may be meant to cover IPv4 too (:: and ::ffff:)
// are rejected.
bool is_harmless_ipv6(std::string_view entry) {
  const auto [address, prefix] = cut(trim(entry), '/');
  const bool has_valid_prefix = !contains(entry, "/") || parse_integer<unsigned>(prefix).value_or(129) <= 128;
  return contains(address, ":") && is_ip_address(address) && has_valid_prefix && address != "::" &&
         !to_lower(address).starts_with("::ffff:");
}

Destinations parse_list(JsonObject& network, std::string_view name, const std::vector<std::string>& entries,
                        bool takes_names) {
  if (entries.size() > max_entries) network.reject(name, fmt::format("has over {} entries", max_entries));
  Destinations list;
  for (const std::string& entry : entries) {
    const auto reject = [&](std::string_view problem) {
      network.reject(name, fmt::format("has '{}', which {}", excerpt(entry), problem));
    };
    const std::optional<Range> range = Range::parse(entry);
    if (range && range->first == 0 && range->last == 0) reject("is no address; all of them are 0.0.0.0/0");
    if (is_harmless_ipv6(entry) || ((range || takes_names) && list.add(entry))) continue;
    reject(takes_names ? "is not an IPv4 address, a range, a host name or *.suffix"
                       : "is not an IPv4 address or range");
  }
  if (list.patterns.size() > max_names) network.reject(name, fmt::format("has over {} names", max_names));
  return list;
}

std::vector<Ipv4> parse_dns_servers(JsonObject& network, const std::vector<std::string>& entries) {
  if (entries.size() > max_dns_servers) {
    network.reject("dnsServers", fmt::format("has over {} entries", max_dns_servers));
  }
  std::vector<Ipv4> servers;
  for (const std::string& entry : entries) {
    const std::optional<Ipv4> address = parse_ipv4(trim(entry));
    if (!address) network.reject("dnsServers", fmt::format("has '{}', which is not an IPv4 address", excerpt(entry)));
    servers.push_back(address.value_or(0));
  }
  return servers;
}

// The egress fields as they were given.
struct SavedForm {
  std::optional<bool> internet_access;
  std::array<std::string, policy_fields.size()> values;

  void describe(Fields& f) {
    f.add("allowInternetAccess", internet_access);
    for (std::size_t i = 0; i < values.size(); ++i) f.raw(policy_fields[i], values[i]);
  }
};

}  // namespace

void ProxyTls::validate(JsonObject& source) {
  const std::optional<std::string> normal = normalize_host(trim(server_name));
  if (!server_name.empty() && !normal) source.reject("serverName", "is not a host name");
  server_name = normal.value_or("");
  const std::string& pem = ca_certificate;
  if (pem.size() > longest_ca_certificate || (!pem.empty() && !contains(pem, "-----BEGIN CERTIFICATE-----"))) {
    source.reject("caCert", fmt::format("must be PEM certificates of at most {} bytes", longest_ca_certificate));
  }
}

void SocksProxy::validate(JsonObject& source) {
  address = HostAndPort::parse(address_text).value_or(HostAndPort());
  address_text = address.to_string();
  // The error does not quote the address, since a URL may contain a password.
  if (address.port == 0) source.reject("address", "must be a host name or IPv4 address, a colon and a port");
  if (username.empty() && !password.empty()) source.reject("password", "needs a username");
  if (std::max(username.size(), password.size()) > longest_socks_credential) {
    source.reject("username", fmt::format("and password take at most {} bytes each", longest_socks_credential));
  }
  if (tls && !tls->enabled) tls.reset();
}

Policy read_policy(JsonObject& network, std::optional<bool> internet_access) {
  PolicyFields given;
  network.read(given);
  Policy policy{.internet_access = internet_access,
                .allow_out = std::move(given.allow_out),
                .deny_out = std::move(given.deny_out),
                .proxy = std::move(given.proxy)};
  policy.allowed = parse_list(network, "allowOut", policy.allow_out, true);
  policy.denied = parse_list(network, "denyOut", policy.deny_out, false).ranges;
  if (internet_access == false) policy.denied.add(everything);
  if (!policy.allowed.patterns.empty() && !policy.denied.has_everything()) {
    network.reject("allowOut", fmt::format("has the name '{}', which restricts nothing without 0.0.0.0/0 in denyOut",
                                           *policy.allowed.patterns.begin()));
  }
  if (given.dns_servers) policy.dns_servers = parse_dns_servers(network, *given.dns_servers);
  if (network.has_array("rules")) {
    policy.rules = read_request_rules(network);
  } else {
    policy.transforms = read_transforms(network);
  }
  return policy;
}

std::string_view first_rule(const Policy& policy) {
  if (!policy.deny_out.empty()) return "denyOut";
  if (!policy.allow_out.empty()) return "allowOut";
  if (!policy.transforms.empty() || !policy.rules.empty()) return "rules";
  if (policy.proxy) return "egressProxy";
  return policy.dns_servers ? "dnsServers" : "";
}

std::string saved_form(JsonObject& network, std::optional<bool> internet_access) {
  SavedForm saved;
  network.read(saved);
  saved.internet_access = internet_access;
  const std::string text = to_plain_json(saved);
  return text == "{}" ? "" : text;
}

Policy from_saved_form(std::string_view text) {
  Result<JsonObject> saved = JsonObject::parse(text);
  if (saved) {
    std::optional<bool> internet_access;
    saved->read("allowInternetAccess", internet_access);
    Policy policy = read_policy(*saved, internet_access);
    if (saved->status() && !saved->first_unread()) return policy;
  }
  log::error("a saved network policy is not understood, so it allows nothing");
  Policy closed{.internet_access = false};
  closed.denied.add(everything);
  return closed;
}

}  // namespace envd::egress
