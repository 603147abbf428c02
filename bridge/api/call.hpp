// An API call as its handler sees it, independent of the HTTP connection.
#pragma once

#include <string>

#include "bridge/api/idempotency.hpp"
#include "bridge/api/messages.hpp"
#include "bridge/api/uploads.hpp"
#include "bridge/cluster/inquiries.hpp"
#include "bridge/egress/egress.hpp"
#include "bridge/lifecycle/snapshots.hpp"
#include "bridge/lifecycle/warm_pools.hpp"
#include "bridge/mounts/roots.hpp"
#include "bridge/mounts/volumes.hpp"
#include "bridge/proxy/proxy.hpp"
#include "bridge/templates/builds.hpp"
#include "rpc/http/url.hpp"
#include "rpc/json_object.hpp"

namespace envd::bridge {

inline constexpr std::string_view upload_route = "/template-files";

inline constexpr std::string_view missing_nodes_header = "X-Unreachable-Nodes";

// Which vendor's semantics a request follows, where their APIs differ.
enum class Dialect { e2b, cubesandbox, seacloud };

struct Services {
  Fleet& fleet;
  Snapshots& snapshots;
  WarmPools& pools;
  EventLog& events;
  Machines& machines;
  Catalog& catalog;
  Builds& builds;
  Uploads& uploads;
  IdempotencyKeys& keys;
  const mounts::Roots& roots;
  mounts::Volumes& volumes;
  Admission& admission;
  SandboxLogs& logs;
  CommandCollector& commands;
  const Proxy& proxy;
  egress::Egress* egress;  // null without --egress
  Cluster* cluster;        // null outside a cluster
  std::string node_name;
  std::string state_directory;
  Duration guest_timeout;
};

// The request as the client sent it, kept for forwarding to other nodes.
struct Original {
  http::RequestHead head;
  std::string body;
};

struct Call {
  Services& services;
  Team team;
  Dialect dialect;
  std::string id;  // the path's variable parts
  std::string second_id;
  http::Query query;
  JsonObject body;
  std::string idempotency_key;
  std::string domain;            // the sandbox domain to report to this client
  std::string origin;            // the scheme and host that the client used
  std::string seacloud_gateway;  // empty unless the call is in that dialect
  std::string file;              // the body, where that is not JSON
  bool is_from_peer = false;
  std::optional<Original> original;  // set only on the cluster node that the client called
};

struct Reply {
  explicit Reply(int http_status, std::string json = {}) : status(http_status), body(std::move(json)) {}

  int status;
  std::string body;
  std::string_view content_type = "application/json";
  std::string next_token;
  std::vector<std::string> missing_nodes;  // nodes whose items are missing from a list
};

// `content` is a message, or a vector of them.
Reply json_reply(int status, const auto& content) { return Reply(status, to_plain_json(content)); }

// Handlers run to completion, even if the client disconnects.
using Handler = Task<Result<Reply>>(Call& call);

Handler put_sandbox, create_sandbox, get_sandbox, kill_sandbox;
Handler connect_sandbox, pause_sandbox, resume_sandbox, upgrade_agent;
Handler set_timeout, refresh_sandbox, set_paused_retention;
Handler update_network, list_refusals;
Handler create_secret, list_secrets, get_secret, update_secret, delete_secret;
Handler create_volume, list_volumes, get_volume, delete_volume;
Handler list_sandboxes, list_running_sandboxes, list_snapshots;
Handler create_snapshot, fork_sandbox, roll_back_sandbox;
Handler list_templates, list_all_templates, get_template, get_template_alias, update_template, delete_template;
Handler list_builds, list_tags, assign_tags, remove_tags;
Handler request_build, get_upload_link, start_build, get_build_status, get_build_logs;
Handler create_template_from_image, rebuild_template, set_template_alias;
Handler get_sandbox_metrics, list_events, get_logs, get_logs_v2;
Handler get_metrics, list_nodes, set_node_status, forget_node;

// Reloads the templates, snapshots, secrets and volumes that other nodes have changed.
Task<Result<>> refresh_shared(Services& services);

inline Result<egress::Egress*> egress_of(const Call& call) {
  if (!call.services.egress) return fail(Code::unimplemented, "this bridge runs without --egress");
  return call.services.egress;
}

// Maps a lifecycle error to an HTTP status.
int status_of(const Error& error);

}  // namespace envd::bridge
