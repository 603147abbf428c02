// GET /tunnel
#include "rpc/tunnel.hpp"

#include "agent/code/port.hpp"
#include "agent/machine/handlers.hpp"
#include "agent/machine/machine.hpp"
#include "agent/machine/saved_tunnel.hpp"
#include "agent/resumable.hpp"
#include "base/blocking.hpp"
#include "base/text.hpp"
#include "guest/ports.hpp"

namespace envd::agent {
namespace {

// A local connect() waits only when the server's backlog is full.
constexpr Duration dial_timeout = 10s;

Task<Result<std::unique_ptr<Stream>>> dial_port(std::string host, std::uint16_t port) {
  const Address server{.host = std::move(host), .port = port};
  CO_TRY_LET(stream, co_await dial(server, dial_timeout));
  // TCP self-connect: with no listener, a socket whose ephemeral port equals the target port connects to itself.
  const auto own = local_address(stream->fd());
  if (own && own->port == port && own->host == server.host) co_return os_error(ECONNREFUSED, "connect");
  co_return std::move(stream);
}

// Connects to the port's listener at whichever address it is bound to. With `owner`, only to a socket of that uid.
Task<Result<std::unique_ptr<Stream>>> dial_listener(const Agent& agent, std::uint16_t port,
                                                    std::optional<uid_t> owner) {
  auto scan = [] { return guest::open_ports(guest::Protocol::tcp); };
  CO_TRY_LET(listeners, co_await blocking(scan));
  for (const guest::OpenPort& listener : listeners) {
    if (listener.port != port || listener.uid != owner.value_or(listener.uid)) continue;
    // Skip the forwarder's socket: it has our uid whoever owns the server, and it briefly outlives the server.
    if (agent.machine && agent.machine->forwards(port) && listener.address == agent.options.forward_ports) continue;
    co_return co_await dial_port(listener.address, port);
  }
  co_return fail(Code::not_found, "nothing listens on port {}", port);
}

// The two loopbacks reach nearly every server, and trying them is far quicker than asking the kernel for its listeners.
Task<Result<std::unique_ptr<Stream>>> dial_server(const Agent& agent, std::uint16_t port) {
  for (const char* host : {"127.0.0.1", "::1"}) {
    auto server = co_await dial_port(host, port);
    if (server || server.error().os_error == ETIMEDOUT) co_return server;
  }
  co_return co_await dial_listener(agent, port, std::nullopt);
}

// To the bridge, 502 means that the port is closed.
Error as_refusal(const Error& error) { return error.code == Code::resource_exhausted ? error : error.with_status(502); }

// Returns null for the agent's own code routes. On the code port, a server of the agent's user, such as a template's
// Jupyter, may replace them. Another user's may not, since it would receive every client's code.
Task<Result<std::unique_ptr<Stream>>> find_server(const Agent& agent, std::uint16_t port) {
  const bool is_own = agent.tcp_ports().contains(port);
  if (port != code_port) {
    if (is_own) co_return fail(Code::permission_denied, "port {} is the agent's own", port);
    auto server = co_await dial_server(agent, port);
    if (!server) co_return as_refusal(server.error());
    co_return server;
  }
  if (is_own) co_return nullptr;
  auto server = co_await dial_listener(agent, port, ::geteuid());
  if (server) co_return server;
  if (server.error().code == Code::not_found) co_return nullptr;
  co_return as_refusal(server.error());
}

Task<Result<>> relay_to_port(Call& call, TunnelStream& tunnel, Stream& server, Relay& relay) {
  const Resumable resumable(call, [&] { return SavedTunnel::of(tunnel, server, relay); });
  co_return co_await relay_tunnel(tunnel, server, relay);
}

}  // namespace

Task<Result<>> open_tunnel(Call& call) {
  const std::uint16_t port = parse_integer<std::uint16_t>(call.query.get("port")).value_or(0);
  if (port == 0) co_return fail(Code::invalid_argument, "port must be a number from 1 to 65535");
  CO_TRY(require_upgrade(call, tunnel_protocol));
  CO_TRY_LET(server, co_await find_server(call.agent, port));
  CO_TRY_LET(connection, co_await call.exchange.upgrade(std::string(tunnel_protocol)));
  auto tunnel = std::make_unique<TunnelStream>(std::move(connection));
  if (server) {
    Relay relay;
    co_return co_await relay_to_port(call, *tunnel, *server, relay);
  }
  co_await serve_code_tunnel(call, std::move(tunnel));
  co_return {};
}

Task<Result<>> resume_tunnel(Call& call) {
  CO_TRY_LET(saved, resumed_state<SavedTunnel>(call));
  if (saved.code_connection) {
    co_await serve_code_tunnel(call, nullptr, std::move(saved.code_connection));
    co_return {};
  }
  const auto tunnel = saved.adopt_tunnel(call.agent.connections);
  Stream server(handover::take(saved.socket));
  Relay relay(std::exchange(saved.relay, {}));
  co_return co_await relay_to_port(call, *tunnel, server, relay);
}

}  // namespace envd::agent
