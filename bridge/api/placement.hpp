// Which node a create or a build runs on: the one that the client has reached, or else any other with room.
//
// A create with an Idempotency-Key holds the lock on a file in the shared directory, and writes a node's tag there
// before it asks that node. So a repeat waits for it, and then asks the same node first.
#pragma once

#include "bridge/api/call.hpp"

namespace envd::bridge {

// In an error for another node: nothing was made, and a third node may have room.
inline constexpr std::string_view no_room_header = "Envd-Peer-No-Room";
inline bool is_lack_of_room(const Error& error) { return error.code == Code::resource_exhausted; }

// Runs the handler here, or sends the call to another node.
Task<Result<Reply>> place(Call& call, Handler* handler);

// Now and again, removes the files of keys whose sandboxes were on this node and have ended.
Task<> keep_claims_swept(const Cluster& cluster, const Fleet& fleet);

}  // namespace envd::bridge
