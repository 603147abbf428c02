// The API's routes, and what is done for each before its handler runs.
#pragma once

#include <span>

#include "bridge/api/call.hpp"

namespace envd::bridge {

struct Route {
  enum Trait : unsigned {
    // The first * is a sandbox. The call goes to its node, and is a 404 unless the caller's team may see it.
    of_sandbox = 1 << 0,
    // With of_sandbox: the sandbox may have ended, so the handler checks the team itself.
    of_ended_too = 1 << 1,
    // The first * is a node's name, and the call goes there.
    of_node = 1 << 2,
    // It reads templates, snapshots, secrets or volumes, which another node may have changed.
    reads_shared = 1 << 3,
    // The body is not JSON, and may be large.
    takes_file = 1 << 4,
    for_operator = 1 << 5,
    // The first * is a sandbox, which need not exist. If another node has it, the call goes there.
    of_any_id = 1 << 6,
    // It starts a guest, so it goes to another node if this one has no room.
    needs_room = 1 << 7,
    // With needs_room: its Idempotency-Key is claimed across nodes. A build's is in the shared template record instead.
    claims_key = 1 << 8,
  };

  bool has(Trait trait) const { return (traits & trait) != 0; }

  std::string_view method;
  std::string_view pattern;  // * is one segment
  Handler* handler;
  unsigned traits = 0;
  std::optional<Grant> grant;  // the permission that a team needs
};

// All routes that need an API key.
std::span<const Route> routes();

struct Match {
  const Route& route;
  std::string id;
  std::string second_id;
};

// On a 405, sets the Allow header in `answer`.
Result<Match> find_route(const http::RequestHead& request, http::Headers& answer);

}  // namespace envd::bridge
