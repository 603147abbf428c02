#include "agent/code/port.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "agent/dispatch.hpp"
#include "agent/machine/saved_tunnel.hpp"
#include "agent/resumable.hpp"
#include "base/log.hpp"

namespace envd::agent {
namespace {

// Tests with bind(), which accepts only this machine's addresses. Any result but EADDRNOTAVAIL counts as local.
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

Task<> serve_code_tunnel(Call& call, std::unique_ptr<Stream> tunnel, std::optional<http::SavedConnection> adopted) {
  Agent& agent = call.agent;
  http::Server server(agent.options.limits.server, [&agent](http::Exchange& exchange) {
    return dispatch(agent, exchange, {.is_code_port = true, .is_trusted = true});
  });
  const Resumable resumable(call, [&server]() -> Result<SavedTunnel> {
    TRY_LET(connections, server.save(true));
    return SavedTunnel{.code_connection = std::move(connections.front())};
  });
  Task<> serving =
      adopted ? server.resume_one(std::move(*adopted), agent.connections) : server.serve_one(std::move(tunnel));
  co_await serving;
}

std::unique_ptr<http::Server> make_code_server(Agent& agent) {
  if (agent.options.code_listen.empty()) return nullptr;
  return std::make_unique<http::Server>(agent.options.limits.server, [&agent](http::Exchange& exchange) {
    const bool is_set_up = agent.sandbox.token.value() || agent.is_open();
    return dispatch(agent, exchange,
                    {.is_code_port = true, .is_trusted = is_set_up && is_outside(exchange.peer().address)});
  });
}

Result<> serve_code_on(Agent& agent, Fd socket) {
  TRY_LET(bound, local_address(socket.get()));
  agent.listening_sockets.emplace_back(socket.get(), true);
  agent.code_server->serve(std::move(socket));
  agent.code_listeners.push_back(std::move(bound));
  return {};
}

Result<> listen_for_code(Agent& agent) {
  for (const Address& address : agent.options.code_listen) {
    TRY_LET(socket, listen_on(address));
    TRY(serve_code_on(agent, std::move(socket)));
    log::info("listening for code", {{"address", agent.code_listeners.back().to_string()}});
  }
  return {};
}

}  // namespace envd::agent
