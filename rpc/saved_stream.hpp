// A connection's stream, with its layers, across an upgrade of the agent.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "rpc/parking.hpp"
#include "rpc/tunnel.hpp"

namespace envd {

// The layers, innermost first.
struct SavedStream {
  int fd = -1;
  std::optional<Parkable::State> parkable;
  std::string early;
  std::optional<TunnelStream::State> tunnel;
  void describe(Fields& f) {
    f.add(1, "fd", fd).add(2, "parkable", parkable).bytes(3, "early", early).add(4, "tunnel", tunnel);
  }
};

Result<SavedStream> save_stream(const Stream& stream);
// A parkable connection that has an id is registered in `table` again.
std::unique_ptr<Stream> adopt_stream(const SavedStream& saved, Parkable::Table& table);

}  // namespace envd
