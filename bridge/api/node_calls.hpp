// Calls about a node as a whole.
#pragma once

#include "bridge/api/call.hpp"

namespace envd::bridge {

// The node is draining for as long as this file exists.
inline std::string draining_file(const std::string& state_directory) { return state_directory + "/draining"; }

// An item of GET /nodes.
struct NodeView {
  std::string name;
  std::string address;
  std::string status;  // "ready", "draining", "unreachable" or "gone"
  std::optional<Resources> used;

  void describe(Fields& f) {
    f.add(1, "nodeID", name).add(2, "address", address).add(3, "status", status).add(4, "used", used);
  }
};

// Empty if no sandbox of this node has the volume.
std::string sandbox_with_volume(const Fleet& fleet, std::string_view volume_id);

Task<Result<>> answer_inquiry(http::Exchange& exchange, const Services& services);

}  // namespace envd::bridge
