#include "guest/network.hpp"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include <cstring>
#include <string>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::guest {
namespace {

sockaddr to_sockaddr(in_addr address) {
  const sockaddr_in specific{.sin_family = AF_INET, .sin_addr = address};
  sockaddr generic;
  std::memcpy(&generic, &specific, sizeof generic);
  return generic;
}

Result<> configure(unsigned long request, void* argument, std::string_view what) {
  const Fd control(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!control || ::ioctl(control.get(), request, argument) < 0) return os_error(errno, "set up {}", what);
  return {};
}

}  // namespace

Result<in_addr> parse_ipv4(std::string_view text) {
  in_addr address{};
  if (::inet_pton(AF_INET, std::string(trim(text)).c_str(), &address) == 1) return address;
  return fail(Code::invalid_argument, "'{}' is not an IPv4 address", printable(text));
}

Result<InterfaceAddress> parse_interface_address(std::string_view text) {
  const auto [host, length] = cut(trim(text), '/');
  TRY_LET(address, parse_ipv4(host));
  const auto bits = parse_integer<unsigned>(length);
  if (!bits || *bits < 1 || *bits > 32) {
    return fail(Code::invalid_argument, "'{}' needs a prefix length of 1 to 32, as in 10.0.2.15/24", printable(text));
  }
  return InterfaceAddress{address, {htonl(~0U << (32 - *bits))}};
}

Result<> bring_up(std::string_view interface, const std::optional<InterfaceAddress>& address) {
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  if (address) {
    request.ifr_addr = to_sockaddr(address->address);
    TRY(configure(SIOCSIFADDR, &request, interface));
    request.ifr_netmask = to_sockaddr(address->netmask);
    TRY(configure(SIOCSIFNETMASK, &request, interface));
  }
  TRY(configure(SIOCGIFFLAGS, &request, interface));
  if (request.ifr_flags & IFF_UP) return {};
  request.ifr_flags |= IFF_UP;
  return configure(SIOCSIFFLAGS, &request, interface);
}

Result<> add_default_route(in_addr gateway) {
  rtentry route{};
  route.rt_dst = route.rt_genmask = to_sockaddr({INADDR_ANY});
  route.rt_gateway = to_sockaddr(gateway);
  route.rt_flags = RTF_UP | RTF_GATEWAY;
  return configure(SIOCADDRT, &route, "the default route");
}

}  // namespace envd::guest
