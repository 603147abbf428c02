#include "bridge/cluster/resolve.hpp"

#include <netdb.h>

#include "base/text.hpp"
#include "rpc/http/head.hpp"

namespace envd::bridge {

Result<std::vector<Address>> resolve(std::string_view authority, std::uint32_t default_port) {
  const std::string host(http::host_without_port(authority));
  const std::string_view after_host = authority.substr(authority.find(host) + host.size());
  std::uint32_t port = default_port;
  if (const std::string_view text = cut(after_host, ':').second; !text.empty()) {
    const auto given = parse_integer<std::uint16_t>(text);
    if (!given) return fail(Code::invalid_argument, "'{}' has a bad port", authority);
    port = *given;
  }

  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    return fail(Code::unavailable, "cannot find {}: {}", host, ::gai_strerror(error));
  }
  std::vector<Address> addresses;
  for (const addrinfo* each = found; each; each = each->ai_next) {
    std::array<char, NI_MAXHOST> ip{};
    ::getnameinfo(each->ai_addr, each->ai_addrlen, ip.data(), ip.size(), nullptr, 0, NI_NUMERICHOST);
    addresses.push_back({.kind = Address::Kind::tcp, .host = ip.data(), .port = port});
  }
  ::freeaddrinfo(found);
  return addresses;
}

}  // namespace envd::bridge
