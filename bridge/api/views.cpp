#include "bridge/api/views.hpp"

#include "bridge/api/dialects/seacloud.hpp"
#include "bridge/api/mounts.hpp"
#include "bridge/api/network.hpp"
#include "bridge/lifecycle/state_format.hpp"

namespace envd::bridge {
namespace {

// SDKs require an endAt. This is the start of the year 9999, which any time zone can still show.
constexpr Timestamp no_end{253'370'764'800, 0};

void write_identity(JsonWriter& json, const SandboxRecord& record) {
  json.member("sandboxID", record.id).member("templateID", record.template_id);
  json.member("clientID", "envd-bridge").member("envdVersion", record.envd_version);
}

void write_access(JsonWriter& json, const SandboxRecord& record, const Call& call) {
  json.member("envdAccessToken", record.access.access_token).member("trafficAccessToken", record.access.traffic_token);
  json.member("domain", call.domain);
  seacloud::write_agent_url(json, call.seacloud_gateway, record.id);
}

void write_info(JsonWriter& json, const Sandbox& sandbox) {
  const SandboxRecord& record = sandbox.record();
  write_identity(json, record);
  json.member("state", name_of(record.state)).member("address", record.address);
  write_time(json, "startedAt", record.started_at);
  write_time(json, "endAt", record.paused_at.value_or(sandbox.end_time().value_or(no_end)));
  write_time(json, "expiresAt", record.paused_at ? sandbox.end_time() : std::nullopt);
  const std::int64_t retention = record.policy.paused_retention;
  json.key("pausedRetentionSeconds").raw(retention > 0 ? std::to_string(retention) : "null");
  write_team(json, record.team);
  write_size(json, record.size);
  write_map(json, "metadata", record.metadata);
  write_volume_mounts(json, record.access.mounts);
}

}  // namespace

void write_team(JsonWriter& json, std::string_view team) {
  if (team != operator_team) json.member("team", team);
}

void write_sandbox(JsonWriter& json, const SandboxRecord& record, const Call& call) {
  write_identity(json.begin_object(), record);
  write_access(json, record, call);
  json.end_object();
}

Reply sandbox_reply(int status, const Call& call, const Sandbox& sandbox) {
  Reply reply(status);
  JsonWriter json(reply.body);
  write_sandbox(json, sandbox.record(), call);
  return reply;
}

void write_listed(JsonWriter& json, const Sandbox& sandbox) {
  write_info(json.begin_object(), sandbox);
  json.end_object();
}

void write_detail(JsonWriter& json, const Sandbox& sandbox, const Call& call) {
  const Access& access = sandbox.record().access;
  const Policy& policy = sandbox.record().policy;
  write_info(json.begin_object(), sandbox);
  write_access(json, sandbox.record(), call);
  if (call.services.cluster) json.member("nodeID", call.services.node_name);
  if (policy.idle_timeout > 0) json.member("idleTimeout", policy.idle_timeout);
  write_network(json, access, call.dialect);
  json.key("lifecycle").begin_object().member("autoResume", access.auto_resume);
  json.member("onTimeout", std::string_view(policy.auto_pause ? "pause" : "kill")).end_object().end_object();
}

void write_snapshot(JsonWriter& json, const SnapshotRecord& record) {
  json.begin_object().member("snapshotID", record.id).key("names").begin_array();
  if (!record.name.empty()) json.value(record.name);
  write_team(json.end_array(), record.team);
  json.end_object();
}

}  // namespace envd::bridge
