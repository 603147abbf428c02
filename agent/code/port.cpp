#include "agent/code/port.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "agent/dispatch.hpp"
#include "base/log.hpp"

namespace envd::agent {
namespace {

// Only an address of this machine can be bound. Any doubt counts as one of ours.
bool is_foreign_ip(std::string_view text) {
  constexpr std::string_view mapped = "::ffff:";
  const std::string ip(text.starts_with(mapped) ? text.substr(mapped.size()) : text);
  const auto cannot_bind = [](int family, const auto& address) {
    const Fd probe(::socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    return probe && ::bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 &&
           errno == EADDRNOTAVAIL;
  };
  sockaddr_in four{.sin_family = AF_INET};
  if (::inet_pton(AF_INET, ip.c_str(), &four.sin_addr) == 1) return cannot_bind(AF_INET, four);
  sockaddr_in6 six{.sin6_family = AF_INET6};
  return ::inet_pton(AF_INET6, ip.c_str(), &six.sin6_addr) == 1 && cannot_bind(AF_INET6, six);
}

bool is_outside(const Address& peer) {
  constexpr std::uint32_t host_cid = 2;
  if (peer.kind == Address::Kind::vsock) return peer.cid == host_cid;
  return peer.kind == Address::Kind::tcp && !is_loopback_ip(peer.host) && is_foreign_ip(peer.host);
}

}  // namespace

Task<> serve_code_tunnel(Agent& agent, std::unique_ptr<Stream> tunnel) {
  http::Server server(agent.options.limits.server, [&agent](http::Exchange& exchange) {
    return dispatch(agent, exchange, {.is_code_port = true, .is_vouched_for = true});
  });
  co_await server.serve_one(std::move(tunnel));
}

Result<std::unique_ptr<http::Server>> listen_for_code(Agent& agent) {
  if (agent.options.code_listen.empty()) return nullptr;
  auto server = std::make_unique<http::Server>(agent.options.limits.server, [&agent](http::Exchange& exchange) {
    const bool is_set_up = agent.sandbox.token.value() || agent.is_open();
    return dispatch(agent, exchange,
                    {.is_code_port = true, .is_vouched_for = is_set_up && is_outside(exchange.peer().address)});
  });
  for (const Address& address : agent.options.code_listen) {
    TRY_LET(socket, listen_on(address));
    TRY_LET(bound, local_address(socket.get()));
    server->serve(std::move(socket));
    log::info("listening for code", {{"address", bound.to_string()}});
    agent.code_listeners.push_back(std::move(bound));
  }
  return server;
}

}  // namespace envd::agent
