#include "guest/ports.hpp"

#include <algorithm>
#include <tuple>

#include "agent/machine/handlers.hpp"
#include "agent/machine/machine.hpp"
#include "base/blocking.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "rpc/tunnel.hpp"

namespace envd::agent {
namespace {

// Only a server whose backlog is full makes a local caller wait.
constexpr Duration dial_timeout = 10s;

std::vector<guest::OpenPort> all_ports() {
  std::vector<guest::OpenPort> ports = guest::open_ports(guest::Protocol::tcp);
  for (guest::OpenPort& port : guest::open_ports(guest::Protocol::udp)) ports.push_back(std::move(port));
  guest::find_owners(ports);
  std::sort(ports.begin(), ports.end(), [](const guest::OpenPort& a, const guest::OpenPort& b) {
    return std::tie(a.port, a.protocol, a.address) < std::tie(b.port, b.protocol, b.address);
  });
  return ports;
}

Task<Result<std::unique_ptr<Stream>>> dial_port(std::string host, std::uint16_t port) {
  const Address server{.host = std::move(host), .port = port};
  CO_TRY_LET(stream, co_await dial(server, dial_timeout));
  // With nobody listening, a caller that is given this very port as its own gets connected to itself.
  const auto own = local_address(stream->fd());
  if (own && own->port == port && own->host == server.host) co_return os_error(ECONNREFUSED, "connect");
  co_return std::move(stream);
}

// The two loopbacks reach nearly every server, and trying them is far quicker than asking the kernel for its listeners.
Task<Result<std::unique_ptr<Stream>>> find_server(const Agent& agent, std::uint16_t port) {
  for (const char* host : {"127.0.0.1", "::1"}) {
    auto server = co_await dial_port(host, port);
    if (server || server.error().os_error == ETIMEDOUT) co_return server;
  }
  auto scan = [] { return guest::open_ports(guest::Protocol::tcp); };
  const auto listeners = co_await blocking(scan);
  for (const guest::OpenPort& listener : listeners) {
    if (listener.port != port) continue;
    // The forwarder outlasts its server by a moment.
    if (agent.machine && agent.machine->forwards(port) && !listener.on_loopback()) continue;
    auto server = co_await dial_port(listener.address, port);
    if (server) co_return server;
  }
  co_return fail(Code::not_found, "nothing listens on port {}", port);
}

}  // namespace

Task<Result<>> list_ports(Call& call) {
  auto job = [] { return all_ports(); };
  const auto ports = co_await blocking(job);
  std::string body;
  JsonWriter json(body);
  json.begin_array();
  for (const guest::OpenPort& open : ports) {
    json.begin_object().member("port", open.port);
    json.member("protocol", open.protocol == guest::Protocol::tcp ? "tcp" : "udp").member("address", open.address);
    json.member("pid", open.pid).member("process_name", open.process_name).end_object();
  }
  json.end_array();
  forbid_caching(call);
  call.exchange.respond_json(200, body);
  co_return {};
}

Task<Result<>> open_tunnel(Call& call) {
  const std::uint16_t port = parse_integer<std::uint16_t>(call.query.get("port")).value_or(0);
  if (port == 0) co_return fail(Code::invalid_argument, "port must be a number from 1 to 65535");
  if (!call.exchange.request().headers.has_token("Upgrade", tunnel_protocol)) {
    co_return fail(Code::invalid_argument, "a tunnel needs the header 'Upgrade: {}'", tunnel_protocol);
  }
  if (call.agent.tcp_ports().contains(port))
    co_return fail(Code::permission_denied, "port {} is the agent's own", port);

  auto server = co_await find_server(call.agent, port);
  if (!server) co_return server.error().with_status(502);
  CO_TRY_LET(connection, co_await call.exchange.upgrade(std::string(tunnel_protocol)));
  TunnelStream tunnel(std::move(connection));
  co_return co_await relay_tunnel(tunnel, **server);
}

}  // namespace envd::agent
