// The REST routes about the sandbox as a whole.
#pragma once

#include "agent/call.hpp"

namespace envd::agent {

Task<Result<>> health(Call& call);
Task<Result<>> list_variables(Call& call);
Task<Result<>> capabilities(Call& call);
Task<Result<>> init(Call& call);
Task<Result<>> metrics(Call& call);

Task<Result<>> list_ports(Call& call);
Task<Result<>> open_tunnel(Call& call);
Task<Result<>> resume_tunnel(Call& call);

Task<Result<>> freeze_workload(Call& call);
Task<Result<>> thaw_workload(Call& call);
Task<Result<>> freeze_root(Call& call);
Task<Result<>> thaw_root(Call& call);
Task<Result<>> collapse(Call& call);
Task<Result<>> upgrade(Call& call);

Task<Result<>> set_up_egress(Call& call);
Task<Result<>> announce_egress(Call& call);
Task<Result<>> accept_egress(Call& call);
Task<Result<>> resume_announcements(Call& call);
Task<Result<>> resume_egress(Call& call);

Task<Result<>> set_up_mounts(Call& call);
Task<Result<>> attach_mount(Call& call);

Task<Result<>> park_connections(Call& call);
Task<Result<>> attach_connection(Call& call);
// Called for every request, since any of them may carry the id of its connection.
void name_connection(Call& call);
void abandon_parked_connections(Agent& agent);

inline Result<> require_upgrade(const Call& call, std::string_view protocol) {
  if (call.exchange.request().headers.has_token("Upgrade", protocol)) return {};
  return fail(Code::invalid_argument, "a tunnel needs the header 'Upgrade: {}'", protocol);
}

inline void forbid_caching(Call& call) { call.exchange.response_headers().set("Cache-Control", "no-store"); }

}  // namespace envd::agent
