#include "guest/capture/routing.hpp"

#include <ifaddrs.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/netlink.hpp"
#include "base/text.hpp"
#include "guest/network.hpp"
#include "rpc/egress.hpp"

namespace envd::guest {
namespace {

// The address after the resolver's. With only 127.0.0.1, getaddrinfo's AI_ADDRCONFIG would look up no addresses.
constexpr std::uint32_t guest_address = egress_resolver + 1;
constexpr std::uint32_t loopback_index = 1;
constexpr std::uint8_t table = 101;
constexpr std::uint32_t after_main_and_default = 32768;
constexpr std::uint16_t only_if_new = NLM_F_CREATE | NLM_F_EXCL;

Result<> create(const RouteRequest& request, std::string_view what) {
  const Result<std::string> answer = request.send(what);
  if (!answer && answer.error().os_error != EEXIST) return answer.error();
  return {};
}

RouteRequest rule_for(std::uint8_t protocol) {
  RouteRequest rule(RTM_NEWRULE, only_if_new, fib_rule_hdr{.family = AF_INET, .table = table, .action = FR_ACT_TO_TBL});
  return rule.add(FRA_PRIORITY, after_main_and_default).add(FRA_IP_PROTO, protocol);
}

}  // namespace

Result<> route_outbound_to_loopback() {
  TRY(bring_up("lo"));
  const in_addr_t source = htonl(guest_address);
  const ifaddrmsg address{.ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = loopback_index};
  TRY(create(RouteRequest(RTM_NEWADDR, only_if_new, address).add(IFA_LOCAL, source), "add an address to lo"));

  const rtmsg everything{.rtm_family = AF_INET,
                         .rtm_table = table,
                         .rtm_protocol = RTPROT_STATIC,
                         .rtm_scope = RT_SCOPE_HOST,
                         .rtm_type = RTN_LOCAL};
  RouteRequest route(RTM_NEWROUTE, only_if_new, everything);
  TRY(create(route.add(RTA_OIF, loopback_index).add(RTA_PREFSRC, source), "add the local route"));
  TRY(create(rule_for(IPPROTO_TCP), "add the routing rule for TCP"));
  return create(rule_for(IPPROTO_UDP).add(FRA_DPORT_RANGE, fib_rule_port_range{dns_port, dns_port}),
                "add the routing rule for DNS");
}

bool has_default_route() {
  const Result<std::string> main_table = read_file("/proc/net/route");
  return main_table && std::ranges::any_of(lines(*main_table), [](std::string_view line) {
           constexpr std::size_t mask = 7;
           const auto columns = words(line);
           return columns.size() > mask && columns[mask] == "00000000";
         });
}

bool has_network_device() {
  const auto interfaces = list_names("/sys/class/net");
  return !interfaces || std::ranges::any_of(*interfaces, [](const std::string& name) {
    return ::access(fmt::format("/sys/class/net/{}/device", name).c_str(), F_OK) == 0;
  });
}

Result<std::set<in_addr_t>> own_addresses() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) < 0) return os_error(errno, "list the guest's addresses");
  std::set<in_addr_t> found;
  for (const ifaddrs* one = first; one; one = one->ifa_next) {
    if (!one->ifa_addr || one->ifa_addr->sa_family != AF_INET) continue;
    found.insert(reinterpret_cast<const sockaddr_in*>(one->ifa_addr)->sin_addr.s_addr);
  }
  ::freeifaddrs(first);
  return found;
}

Result<Fd> watch_addresses() {
  Fd socket(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  const sockaddr_nl groups{.nl_family = AF_NETLINK, .nl_groups = RTMGRP_IPV4_IFADDR};
  if (!socket || ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) < 0) {
    return os_error(errno, "watch the guest's addresses");
  }
  return socket;
}

}  // namespace envd::guest
