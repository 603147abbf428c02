// A call to the API as its handlers see it, with no HTTP left in it.
#pragma once

#include <string>

#include "bridge/api/idempotency.hpp"
#include "bridge/egress/egress.hpp"
#include "bridge/lifecycle/snapshots.hpp"
#include "bridge/lifecycle/warm_pools.hpp"
#include "rpc/http/url.hpp"
#include "rpc/json_object.hpp"

namespace envd::bridge {

// Whose meaning a request has, where APIs differ.
enum class Dialect { e2b, cubesandbox, seacloud };

struct Services {
  Fleet& fleet;
  Snapshots& snapshots;
  WarmPools& pools;
  EventLog& events;
  Machines& machines;
  IdempotencyKeys& keys;
  egress::Egress* egress;  // null without --egress
  Duration guest_timeout;
};

struct Call {
  Services& services;
  Dialect dialect;
  std::string id;  // the path's variable part
  http::Query query;
  JsonObject body;
  std::string idempotency_key;
  std::string domain;            // that this caller is told sandboxes are under
  std::string seacloud_gateway;  // empty unless the call is in that dialect
};

struct Reply {
  explicit Reply(int http_status, std::string json = {}) : status(http_status), body(std::move(json)) {}

  int status;
  std::string body;
  std::string next_token;
};

// Handlers run to their end, whether or not the caller stays.
using Handler = Task<Result<Reply>>(Call& call);

Handler put_sandbox, create_sandbox, get_sandbox, kill_sandbox;
Handler connect_sandbox, pause_sandbox, resume_sandbox;
Handler set_timeout, refresh_sandbox, set_paused_retention;
Handler update_network, list_refusals;
Handler create_secret, list_secrets, get_secret, update_secret, delete_secret;
Handler list_sandboxes, list_running_sandboxes, list_snapshots;
Handler create_snapshot, delete_snapshot, fork_sandbox, roll_back_sandbox;
Handler get_sandbox_metrics, list_events;

inline Result<egress::Egress*> egress_of(const Call& call) {
  if (!call.services.egress) return fail(Code::unimplemented, "this bridge runs without --egress");
  return call.services.egress;
}

// The HTTP status that a failure of the life cycle is to a caller.
int status_of(const Error& error);

}  // namespace envd::bridge
