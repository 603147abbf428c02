// Chooses the node that runs a create or a build: the one that the client called, or else any other with capacity.
//
// A create with an Idempotency-Key locks a claim file in the shared directory, and writes a node's tag there before it
// calls that node. A retry therefore waits for the first attempt, and then tries the same node first.
#pragma once

#include "bridge/api/routes.hpp"

namespace envd::bridge {

// Set on an error response to another node: nothing was created, and a third node may have capacity.
inline constexpr std::string_view no_room_header = "Envd-Peer-No-Room";
inline bool is_lack_of_room(const Error& error) { return error.code == Code::resource_exhausted; }

// Runs the route's handler here, or sends the call to another node.
Task<Result<Reply>> place(Call& call, const Route& route);

// Periodically removes the claim files whose sandboxes ran on this node and have ended.
Task<> keep_claims_swept(const Cluster& cluster, const Fleet& fleet);

}  // namespace envd::bridge
