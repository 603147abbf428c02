#include "bridge/cluster/peer_source.hpp"

#include "base/fd.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/cluster/resolve.hpp"

namespace envd::bridge {
namespace {

constexpr std::string_view dns_scheme = "dns://";

Result<std::set<std::string>> from_dns(std::string_view authority, std::uint32_t default_port) {
  TRY_LET(addresses, resolve(authority, default_port));
  std::set<std::string> peers;
  for (const Address& address : addresses) peers.insert(address.to_string());
  return peers;
}

Result<std::set<std::string>> from_file(const std::string& path) {
  TRY_LET(text, read_file(path));
  std::set<std::string> peers;
  for (const std::string_view line : lines(text)) {
    const std::string_view entry = trim(cut(line, '#').first);
    if (entry.empty()) continue;
    const Result<Address> address = parse_node_address(entry);
    if (!address) return address.error().with_context(path);
    peers.insert(address->to_string());
  }
  return peers;
}

}  // namespace

Result<Address> parse_node_address(std::string_view text) {
  std::string url = to_lower(trim(text));
  // Orchestrators write an IPv6 address with no brackets.
  if (const std::size_t colon = url.rfind(':'); colon != url.find(':') && is_ip_address(url.substr(0, colon)))
    url = fmt::format("[{}]{}", url.substr(0, colon), url.substr(colon));
  Result<Address> address = Address::parse(contains(url, "://") ? url : "tcp://" + url);
  if (address && address->kind == Address::Kind::tcp && address->port != 0) return address;
  return fail(Code::invalid_argument, "a node's address is IP:PORT, not '{}'", excerpt(text));
}

Result<std::set<std::string>> list_peers(const std::string& source, std::uint32_t default_port) {
  if (!to_lower(source).starts_with(dns_scheme)) return from_file(source);
  return from_dns(std::string_view(source).substr(dns_scheme.size()), default_port);
}

}  // namespace envd::bridge
