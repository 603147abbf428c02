#include "guest/forwarder.hpp"

#include "base/blocking.hpp"
#include "base/handover.hpp"
#include "base/log.hpp"
#include "guest/ports.hpp"
#include "rpc/accept.hpp"
#include "rpc/socket.hpp"

namespace envd::guest {
namespace {

constexpr Duration scan_interval = 1s;
constexpr std::size_t max_ports = 1024;
constexpr std::size_t max_connections = 4096;

// The address of each loopback listener, by port. IPv4 is preferred.
Result<std::map<std::uint16_t, std::string>> loopback_servers() {
  TRY_LET(ports, open_ports(Protocol::tcp));
  std::map<std::uint16_t, std::string> servers;
  for (const OpenPort& open : ports) {
    if (open.on_loopback()) servers.emplace(open.port, open.address);
  }
  return servers;
}

}  // namespace

PortForwarder::PortForwarder(std::string address, std::set<std::uint16_t> own_ports, const State& adopted)
    : address_(std::move(address)), own_ports_(std::move(own_ports)) {
  for (const State::Port& port : adopted.ports) add_forward(handover::take(port.listener), port.server);
  for (const State::Connection& each : adopted.connections) {
    auto callee = std::make_unique<Stream>(handover::take(each.callee));
    connections_.spawn(relay(std::make_unique<Connection>(handover::take(each.caller), std::move(callee), each.relay)));
  }
  follower_.spawn(follow_servers());
}

Result<PortForwarder::State> PortForwarder::save() const {
  if (relaying_.size() != connections_.size()) return handover::busy("a forwarded port is being dialled");
  State state;
  for (const auto& [port, forward] : forwards_)
    state.ports.push_back({handover::keep(forward.listener), forward.server});
  for (const Connection* each : relaying_) {
    TRY_LET(saved, each->relay.save());
    state.connections.push_back(
        {handover::keep(each->caller.fd()), handover::keep(each->callee->fd()), std::move(saved)});
  }
  return state;
}

void PortForwarder::add_forward(Fd listener, const Address& server) {
  Forward& added = forwards_[server.port];
  added.server = server;
  added.listener = listener.get();
  const auto serve = [this, &added](Fd socket) { return dial_and_relay(std::move(socket), added.server); };
  added.acceptor.spawn(accept_all(std::move(listener), connections_, max_connections, serve));
}

Task<> PortForwarder::dial_and_relay(Fd socket, Address server) {
  auto callee = co_await dial(std::move(server), 10s);
  if (!callee) co_return;
  auto connection = std::make_unique<Connection>(std::move(socket), std::move(*callee), envd::Relay::State());
  co_await relay(std::move(connection));
}

Task<> PortForwarder::relay(std::unique_ptr<Connection> connection) {
  relaying_.insert(connection.get());
  // Ignore the result: both peers see a failure on their own sockets.
  static_cast<void>(co_await connection->relay.run(connection->caller, *connection->callee));
  relaying_.erase(connection.get());
}

Task<> PortForwarder::follow_servers() {
  while (true) {
    auto scan = [] { return loopback_servers(); };
    const auto servers = co_await blocking(scan);
    if (servers) update(*servers);
    co_await sleep_for(scan_interval);
  }
}

void PortForwarder::update(const std::map<std::uint16_t, std::string>& servers) {
  std::erase_if(forwards_, [&](const auto& entry) { return !servers.contains(entry.first); });
  for (const auto& [port, host] : servers) {
    if (own_ports_.contains(port)) continue;
    if (const auto known = forwards_.find(port); known != forwards_.end()) {
      known->second.server.host = host;
      continue;
    }
    if (forwards_.size() >= max_ports) continue;
    // The port may be in use at that address, or the address may not be assigned yet. Each scan tries again.
    auto listener = listen_on({.host = address_, .port = port});
    if (!listener) {
      log::debug("cannot forward a port", {{"error", listener.error().message}});
      continue;
    }
    add_forward(std::move(*listener), {.host = host, .port = port});
    log::info("forwarding a port", {{"port", port}});
  }
}

}  // namespace envd::guest
