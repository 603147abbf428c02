#pragma once

#include <optional>

#include "base/handover.hpp"
#include "rpc/http/saved_connection.hpp"

namespace envd::agent {

// A tunnel's state across an upgrade. The tunnel leads to a socket in the guest, or to the agent's own code routes.
struct SavedTunnel {
  static Result<SavedTunnel> of(const TunnelStream& tunnel, const Stream& socket, const Relay& relay) {
    TRY_LET(stream, save_stream(tunnel));
    TRY_LET(flows, relay.save());
    return SavedTunnel{std::move(stream), handover::keep(socket.fd()), std::move(flows)};
  }
  std::unique_ptr<TunnelStream> adopt_tunnel(Parkable::Table& table) const {
    return std::unique_ptr<TunnelStream>(static_cast<TunnelStream*>(adopt_stream(tunnel, table).release()));
  }

  SavedStream tunnel;
  int socket = -1;
  Relay::State relay;
  std::optional<http::SavedConnection> code_connection;
  void describe(Fields& f) {
    f.add(1, "tunnel", tunnel)
        .add(2, "socket", socket)
        .add(3, "relay", relay)
        .add(4, "code_connection", code_connection);
  }
};

}  // namespace envd::agent
