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

Task<Result<>> freeze_workload(Call& call);
Task<Result<>> thaw_workload(Call& call);
Task<Result<>> freeze_root(Call& call);
Task<Result<>> thaw_root(Call& call);
Task<Result<>> collapse(Call& call);
Task<Result<>> upgrade(Call& call);

inline void forbid_caching(Call& call) { call.exchange.response_headers().set("Cache-Control", "no-store"); }

}  // namespace envd::agent
