#include "agent/listeners.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace envd::agent {
namespace {

std::vector<Address> default_addresses(const Options& options) {
  const auto port = static_cast<std::uint32_t>(options.port);
  std::vector<Address> addresses{{.host = options.e2b_profile ? "0.0.0.0" : "127.0.0.1", .port = port}};
  if (const std::string path = default_socket_path(); !path.empty()) {
    addresses.push_back({.kind = Address::Kind::unix_socket, .host = path});
  }
  if (options.guest) addresses.push_back({.kind = Address::Kind::vsock, .cid = Address::any_cid, .port = port});
  return addresses;
}

}  // namespace

Result<> serve_on(Agent& agent, Fd socket) {
  TRY_LET(bound, local_address(socket.get()));
  agent.listening_sockets.emplace_back(socket.get(), false);
  agent.server->serve(std::move(socket),
                      [](Fd accepted) { return std::make_unique<ParkableStream>(std::move(accepted)); });
  agent.listeners.push_back(std::move(bound));
  return {};
}

Result<> listen_everywhere(Agent& agent, std::vector<Fd> activated) {
  for (Fd& socket : activated) TRY(serve_on(agent, std::move(socket)));
  const std::vector<Address> held = agent.listeners;

  const bool named = !agent.options.listen.empty();
  for (const Address& address : named ? agent.options.listen : default_addresses(agent.options)) {
    const auto covers = [&](const Address& other) {
      return named ? other.to_string() == address.to_string() : other.kind == address.kind;
    };
    if (std::any_of(held.begin(), held.end(), covers)) continue;
    auto socket = listen_on(address);
    if (socket) {
      TRY(serve_on(agent, std::move(*socket)));
      if (address.kind == Address::Kind::unix_socket) agent.socket_files.push_back(address.host);
    } else if (named || (address.kind == Address::Kind::tcp && held.empty())) {
      return socket.error();
    } else {
      // A machine may have no place for a socket file, and no vsock device.
      log::warn("not listening", {{"error", socket.error().message}});
    }
  }
  return {};
}

}  // namespace envd::agent
