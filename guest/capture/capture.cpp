#include "guest/capture/capture.hpp"

#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <cstring>

#include "base/log.hpp"
#include "guest/capture/routing.hpp"
#include "guest/files.hpp"
#include "rpc/egress.hpp"
#include "rpc/socket.hpp"

namespace envd::guest {
namespace {

// Any port would do, since the sk_lookup program ignores it. This one is unlikely to conflict with a server.
constexpr std::uint16_t capture_port = 1;

template <class Value>
bool set_option(int socket, int level, int option, const Value& value) {
  return ::setsockopt(socket, level, option, &value, sizeof value) == 0;
}

Result<Fd> open_transparent(int type) {
  const sockaddr_in address{AF_INET, htons(capture_port), {htonl(egress_resolver)}};
  Fd socket(::socket(AF_INET, type | SOCK_CLOEXEC, 0));
  const int fd = socket.get();
  // SO_REUSEADDR: each accepted connection counts as bound to its destination port, which a server may want to bind
  // too.
  bool works = socket && set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) && set_option(fd, SOL_IP, IP_TRANSPARENT, 1) &&
               ::bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  if (works && type == SOCK_STREAM) works = set_option(fd, SOL_TCP, TCP_NODELAY, 1) && ::listen(fd, SOMAXCONN) == 0;
  if (works && type == SOCK_DGRAM) works = set_option(fd, SOL_IP, IP_PKTINFO, 1);
  if (!works) return os_error(errno, "open a transparent socket");
  return socket;
}

}  // namespace

CapturedConnection::CapturedConnection(Fd socket) : Stream(std::move(socket)) {
  set_option(Stream::fd(), SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
}

sockaddr_in CapturedConnection::destination() const {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  ::getsockname(fd(), reinterpret_cast<sockaddr*>(&address), &size);
  return address;
}

void CapturedConnection::end_cleanly() { set_option(fd(), SOL_SOCKET, SO_LINGER, linger{}); }

Task<> CapturedConnection::until_sent() {
  set_option(fd(), SOL_TCP, TCP_NOTSENT_LOWAT, 1);  // "writable" now means that nothing is waiting
  for (pollfd state{.fd = fd(), .events = POLLOUT}; ::poll(&state, 1, 0) == 0;) co_await writable();
}

Task<> CapturedConnection::until_abandoned() {
  constexpr int probe_seconds = 10;
  set_option(fd(), SOL_TCP, TCP_KEEPIDLE, probe_seconds);
  set_option(fd(), SOL_TCP, TCP_KEEPINTVL, probe_seconds);
  set_option(fd(), SOL_SOCKET, SO_KEEPALIVE, 1);
  for (pollfd state{.fd = fd()}; (state.revents & POLLERR) == 0; ::poll(&state, 1, 0)) {
    co_await sleep_for(std::chrono::seconds(probe_seconds + 1));
  }
}

Result<std::unique_ptr<Capture>> Capture::start() {
  TRY_LET(listener, open_transparent(SOCK_STREAM));
  TRY_LET(queries, open_transparent(SOCK_DGRAM));
  // A raw socket: an answer must come from port 53, and binding that would conflict with a workload's own resolver.
  Fd answers(::socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, IPPROTO_RAW));
  if (!answers) return os_error(errno, "open a raw socket");
  TRY_LET(changes, watch_addresses());
  TRY_LET(before, own_addresses());
  TRY_LET(steering, Steering::attach(listener.get(), queries.get(), before));
  TRY(route_outbound_to_loopback());
  return std::make_unique<Capture>(std::move(listener), std::move(queries), std::move(answers), std::move(changes),
                                   std::move(steering));
}

Capture::Capture(Fd listener, Fd queries, Fd answers, Fd address_changes, Steering steering)
    : listener_(std::move(listener)),
      queries_(std::move(queries)),
      answers_(std::move(answers)),
      address_changes_(std::move(address_changes)),
      steering_(std::move(steering)) {
  background_.spawn(follow_addresses());
}

Capture::State Capture::save() const {
  using handover::keep;
  return {keep(listener_.fd()), keep(queries_.fd()), keep(answers_.get()), keep(address_changes_.fd()),
          steering_.save()};
}

std::unique_ptr<Capture> Capture::adopt(const State& state) {
  using handover::take;
  return std::make_unique<Capture>(take(state.listener), take(state.queries), take(state.answers),
                                   take(state.address_changes), Steering::adopt(state.steering));
}

Task<> Capture::follow_addresses() {
  for (std::array<char, 1> ignored{};;) {
    (void)co_await address_changes_.read(ignored);  // an error means lost notifications, so refresh then too
    const auto addresses = own_addresses();
    const Result<> exempted = addresses ? steering_.exempt(*addresses) : addresses.error();
    if (!exempted) log::warn("a local address may be taken for an outside one", {{"error", exempted.error().message}});
  }
}

Task<std::unique_ptr<CapturedConnection>> Capture::next_connection() {
  while (true) {
    co_await share_loop();
    Result<Accepted> accepted = accept_from(listener_.fd());
    if (accepted) co_return std::make_unique<CapturedConnection>(std::move(accepted->socket));
    if (accepted.error().os_error == EAGAIN) {
      co_await listener_.readable();
    } else {
      co_await sleep_for(50ms);  // out of descriptors, most likely
    }
  }
}

Task<CapturedQuery> Capture::next_query() {
  CapturedQuery query{.message = std::string(largest_dns_datagram, '\0')};
  while (true) {
    co_await share_loop();
    iovec content{query.message.data(), query.message.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(in_pktinfo))> control{};
    msghdr header{&query.client, sizeof query.client, &content, 1, control.data(), control.size()};
    const ssize_t size = ::recvmsg(queries_.fd(), &header, 0);
    if (size <= 0) {
      co_await queries_.readable();
      continue;
    }
    in_pktinfo packet{};
    std::memcpy(&packet, control.data() + CMSG_LEN(0), sizeof packet);
    query.server = packet.ipi_addr;
    query.message = query.message.substr(0, size);
    co_return query;
  }
}

void Capture::answer(const CapturedQuery& query, std::string_view message) const {
  // The kernel fills in the IP header's length and checksum. UDP over IPv4 needs no checksum.
  struct {
    iphdr ip;
    udphdr udp;
  } head{};
  head.ip.version = 4;
  head.ip.ihl = sizeof head.ip / 4;
  head.ip.ttl = IPDEFTTL;
  head.ip.protocol = IPPROTO_UDP;
  head.ip.saddr = query.server.s_addr;
  head.ip.daddr = query.client.sin_addr.s_addr;
  head.udp.source = htons(dns_port);
  head.udp.dest = query.client.sin_port;
  head.udp.len = htons(sizeof head.udp + message.size());
  const std::string packet = std::string(reinterpret_cast<const char*>(&head), sizeof head).append(message);
  const auto* client = reinterpret_cast<const sockaddr*>(&query.client);
  ::sendto(answers_.get(), packet.data(), packet.size(), 0, client, sizeof query.client);
}

Result<> write_resolver_settings() {
  const std::string path = "/etc/resolv.conf";
  // A symlink points to the file of a resolver such as systemd-resolved, which forwards nothing while only lo is up.
  if (struct stat file{}; ::lstat(path.c_str(), &file) == 0 && S_ISLNK(file.st_mode)) ::unlink(path.c_str());
  return put_file(path, fmt::format("nameserver {}\n", capture_address));
}

}  // namespace envd::guest
