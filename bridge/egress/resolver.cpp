#include "bridge/egress/resolver.hpp"

#include <ares.h>
#include <arpa/nameser.h>
#include <linux/rtnetlink.h>
#include <netdb.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/loop.hpp"
#include "base/netlink.hpp"
#include "base/text.hpp"

namespace envd::egress {
namespace {

constexpr int first_timeout_ms = 2000;
constexpr int tries = 2;
constexpr Duration longest_lookup = 10s;
constexpr int max_addresses = 16;
constexpr std::uint32_t longest_ttl = 300;

// One query, with a c-ares channel of its own, so that destroying it cancels it.
class Lookup {
 public:
  explicit Lookup(const std::vector<Ipv4>& servers) : sockets_(Fd(::epoll_create1(EPOLL_CLOEXEC))) {
    ares_options options{
        .timeout = first_timeout_ms, .tries = tries, .sock_state_cb = watch, .sock_state_cb_data = this};
    const int given = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB;
    is_ready_ = sockets_.fd() >= 0 && ares_init_options(&channel_, &options, given) == ARES_SUCCESS;
    std::vector<std::string> list;
    std::ranges::transform(servers, std::back_inserter(list), ipv4_text);
    if (is_ready_ && !list.empty()) is_ready_ = ares_set_servers_csv(channel_, join(list, ",").c_str()) == ARES_SUCCESS;
  }
  Lookup(const Lookup&) = delete;
  Lookup& operator=(const Lookup&) = delete;
  ~Lookup() {
    if (channel_) ares_destroy(channel_);
  }

  std::vector<Ipv4> in_hosts_file(const std::string& name) {
    std::vector<Ipv4> found;
    hostent* entry = nullptr;
    if (!is_ready_ || ares_gethostbyname_file(channel_, name.c_str(), AF_INET, &entry) != ARES_SUCCESS) return found;
    for (char** address = entry->h_addr_list; *address; ++address) {
      in_addr copy{};
      std::memcpy(&copy, *address, sizeof copy);
      found.push_back(ntohl(copy.s_addr));
    }
    ares_free_hostent(entry);
    return found;
  }

  Task<Resolution> ask(const std::string& name, unsigned type) {
    if (!is_ready_) co_return {.code = ns_r_servfail};
    ares_query(channel_, name.c_str(), ns_c_in, static_cast<int>(type), keep_answer, this);
    while (!answer_) {
      timeval wait{.tv_sec = 1};
      timeval sooner{};
      wait = *ares_timeout(channel_, &wait, &sooner);
      co_await within(std::chrono::seconds(wait.tv_sec) + std::chrono::microseconds(wait.tv_usec), until_ready());
      epoll_event event{};
      const int socket = ::epoll_wait(sockets_.fd(), &event, 1, 0) == 1 ? event.data.fd : ARES_SOCKET_BAD;
      ares_process_fd(channel_, event.events == EPOLLOUT ? ARES_SOCKET_BAD : socket,
                      event.events & EPOLLOUT ? socket : ARES_SOCKET_BAD);
    }
    co_return std::move(*answer_);
  }

 private:
  Task<> until_ready() { co_await sockets_.readable(); }

  static void watch(void* self, ares_socket_t socket, int to_read, int to_write) {
    const int sockets = static_cast<Lookup*>(self)->sockets_.fd();
    epoll_event event{.events = (to_read ? EPOLLIN : 0U) | (to_write ? EPOLLOUT : 0U), .data = {.fd = socket}};
    ::epoll_ctl(sockets, EPOLL_CTL_DEL, socket, nullptr);
    if (event.events != 0) ::epoll_ctl(sockets, EPOLL_CTL_ADD, socket, &event);
  }

  static void keep_answer(void* self, int status, int, unsigned char* message, int size) {
    Resolution& answer = static_cast<Lookup*>(self)->answer_.emplace();
    if (status == ARES_SUCCESS) {
      answer.message.assign(message, message + size);
    } else if (status != ARES_ENODATA) {
      answer.code = status == ARES_ENOTFOUND ? ns_r_nxdomain : ns_r_servfail;
    }
  }

  Pollable sockets_;
  std::optional<Resolution> answer_;
  ares_channel channel_ = nullptr;
  bool is_ready_;
};

Resolution addresses_in(const std::string& message) {
  std::array<ares_addrttl, max_addresses> records{};
  int count = max_addresses;
  const int status = ares_parse_a_reply(reinterpret_cast<const unsigned char*>(message.data()),
                                        static_cast<int>(message.size()), nullptr, records.data(), &count);
  if (status != ARES_SUCCESS) return {.code = status == ARES_ENODATA ? ns_r_noerror : ns_r_servfail};
  Resolution found{.ttl = longest_ttl};
  for (const ares_addrttl& record : std::span(records).first(count)) {
    found.addresses.push_back(ntohl(record.ipaddr.s_addr));
    found.ttl = std::min<std::uint32_t>(found.ttl, record.ttl);
  }
  return found;
}

}  // namespace

Task<Resolution> resolve(std::string name, unsigned type, std::vector<Ipv4> servers) {
  Lookup lookup(servers);
  if (type == ns_t_a && servers.empty()) {
    std::vector<Ipv4> listed = lookup.in_hosts_file(name);
    if (!listed.empty()) co_return {.addresses = std::move(listed)};
  }
  std::optional<Resolution> answer = co_await within(longest_lookup, lookup.ask(name, type));
  if (!answer) co_return {.code = ns_r_servfail};
  co_return type == ns_t_a && !answer->message.empty() ? addresses_in(answer->message) : std::move(*answer);
}

Task<Result<std::vector<Ipv4>>> addresses_of(std::string host, std::vector<Ipv4> servers) {
  if (const std::optional<Ipv4> address = parse_ipv4(host)) co_return std::vector{*address};
  Resolution found = co_await resolve(host, ns_t_a, std::move(servers));
  if (!found.addresses.empty()) co_return std::move(found.addresses);
  co_return fail(Code::unavailable, "{} {}", host,
                 found.code == ns_r_servfail ? "could not be resolved" : "has no IPv4 address");
}

bool is_own_address(Ipv4 address) {
  const rtmsg query{.rtm_family = AF_INET, .rtm_dst_len = 32};
  const Result<std::string> answer = RouteRequest(RTM_GETROUTE, 0, query).add(RTA_DST, htonl(address)).send("route");
  if (!answer) return answer.error().os_error != ENETUNREACH && answer.error().os_error != EHOSTUNREACH;
  rtmsg route{};
  answer->copy(reinterpret_cast<char*>(&route), sizeof route);
  return route.rtm_type != RTN_UNICAST;
}

}  // namespace envd::egress
