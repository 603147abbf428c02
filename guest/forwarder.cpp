#include "guest/forwarder.hpp"

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "guest/ports.hpp"
#include "rpc/accept.hpp"
#include "rpc/socket.hpp"
#include "rpc/tunnel.hpp"

namespace envd::guest {
namespace {

constexpr Duration scan_interval = 1s;
constexpr std::size_t most_ports = 1024;
constexpr std::size_t most_connections = 4096;

// The address of each, by port; IPv4 if there is the choice.
Result<std::map<std::uint16_t, std::string>> loopback_servers() {
  TRY_LET(ports, open_ports(Protocol::tcp));
  std::map<std::uint16_t, std::string> servers;
  for (const OpenPort& open : ports) {
    if (open.on_loopback()) servers.emplace(open.port, open.address);
  }
  return servers;
}

Task<> forward(Fd socket, Address server) {
  Stream caller(std::move(socket));
  const auto callee = co_await dial(std::move(server), 10s);
  if (callee) static_cast<void>(co_await relay(caller, **callee));  // how it ended is the two ends' business
}

}  // namespace

PortForwarder::PortForwarder(std::string address, std::set<std::uint16_t> own_ports)
    : address_(std::move(address)), own_ports_(std::move(own_ports)) {
  follower_.spawn(follow_servers());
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
    if (forwards_.size() >= most_ports) continue;
    // Someone may serve this port there already, or the address may not be the guest's yet. Each scan tries again.
    auto listener = listen_on({.host = address_, .port = port});
    if (!listener) {
      log::debug("cannot forward a port", {{"error", listener.error().message}});
      continue;
    }
    Forward& added = forwards_[port];
    added.server = {.host = host, .port = port};
    const auto serve = [&added](Fd socket) { return forward(std::move(socket), added.server); };
    added.acceptor.spawn(accept_all(std::move(*listener), connections_, most_connections, serve));
    log::info("forwarding a port", {{"port", port}});
  }
}

}  // namespace envd::guest
