#include "base/log.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/egress/policy/policy.hpp"
#include "bridge/egress/policy/read_rules.hpp"
#include "rpc/address.hpp"

namespace envd::egress {
namespace {

constexpr std::size_t most_entries = 8192;
constexpr std::size_t most_names = 1024;
constexpr std::size_t most_dns_servers = 10;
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

Destinations read_list(JsonObject& network, std::string_view name, std::vector<std::string>& entries,
                       bool takes_names) {
  network.read(name, entries);
  if (entries.size() > most_entries) network.reject(name, fmt::format("has over {} entries", most_entries));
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
  if (list.patterns.size() > most_names) network.reject(name, fmt::format("has over {} names", most_names));
  return list;
}

std::vector<Ipv4> read_dns_servers(JsonObject& network) {
  std::vector<std::string> entries;
  network.read("dnsServers", entries);
  if (entries.size() > most_dns_servers) {
    network.reject("dnsServers", fmt::format("has over {} entries", most_dns_servers));
  }
  std::vector<Ipv4> servers;
  for (const std::string& entry : entries) {
    const std::optional<Ipv4> address = parse_ipv4(trim(entry));
    if (!address) network.reject("dnsServers", fmt::format("has '{}', which is not an IPv4 address", excerpt(entry)));
    servers.push_back(address.value_or(0));
  }
  return servers;
}

SocksProxy read_proxy(JsonObject object) {
  SocksProxy proxy;
  std::string address;
  object.require("address", address).read("username", proxy.username).read("password", proxy.password);
  proxy.address = HostAndPort::parse(address).value_or(HostAndPort());
  // The error does not quote the address, since a URL may contain a password.
  if (proxy.address.port == 0) object.reject("address", "must be a host name or IPv4 address, a colon and a port");
  if (proxy.username.empty() && !proxy.password.empty()) object.reject("password", "needs a username");
  if (std::max(proxy.username.size(), proxy.password.size()) > longest_socks_credential) {
    object.reject("username", fmt::format("and password take at most {} bytes each", longest_socks_credential));
  }
  JsonObject tls = object.object("tls");
  tls.read("enabled", proxy.tls).read("serverName", proxy.server_name).read("caCert", proxy.ca_certificate);
  const std::optional<std::string> server_name = normalize_host(trim(proxy.server_name));
  if (!proxy.server_name.empty() && !server_name) tls.reject("serverName", "is not a host name");
  proxy.server_name = server_name.value_or("");
  const std::string& pem = proxy.ca_certificate;
  if (pem.size() > longest_ca_certificate || (!pem.empty() && !contains(pem, "-----BEGIN CERTIFICATE-----"))) {
    tls.reject("caCert", fmt::format("must be PEM certificates of at most {} bytes", longest_ca_certificate));
  }
  return proxy;
}

}  // namespace

Policy read_policy(JsonObject& network, std::optional<bool> internet_access) {
  Policy policy{.internet_access = internet_access};
  policy.allowed = read_list(network, "allowOut", policy.allow_out, true);
  policy.denied = read_list(network, "denyOut", policy.deny_out, false).ranges;
  if (internet_access == false) policy.denied.add(everything);
  if (!policy.allowed.patterns.empty() && !policy.denied.has_everything()) {
    network.reject("allowOut", fmt::format("has the name '{}', which restricts nothing without 0.0.0.0/0 in denyOut",
                                           *policy.allowed.patterns.begin()));
  }
  if (network.has("dnsServers")) policy.dns_servers = read_dns_servers(network);
  if (network.has("egressProxy")) policy.proxy = read_proxy(network.object("egressProxy"));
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
  std::string text;
  JsonWriter json(text);
  json.begin_object();
  if (internet_access) json.member("allowInternetAccess", *internet_access);
  for (const std::string_view name : policy_fields) {
    if (network.has(name)) json.key(name).raw(network.raw(name));
  }
  json.end_object();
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
