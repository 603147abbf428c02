#include "bridge/api/views.hpp"

#include "bridge/api/bodies.hpp"
#include "bridge/api/dialects/seacloud.hpp"

namespace envd::bridge {
namespace {

// SDKs require an endAt. This is the start of the year 9999, which any time zone can still show.
constexpr Timestamp no_end{253'370'764'800, 0};

SandboxIdentity identity_of(const SandboxRecord& record) {
  return {record.id, record.template_id, record.envd_version};
}

SandboxTokens tokens_of(const SandboxRecord& record, const Call& call) {
  return {record.access.access_token, record.access.traffic_token, call.domain,
          seacloud::agent_url(call.seacloud_gateway, record.id)};
}

std::string network_json(const Access& access, const egress::Policy& policy, Dialect dialect) {
  InboundSettings inbound{.public_traffic = access.public_traffic};
  if (!access.masked_host.empty()) inbound.masked_host = access.masked_host;
  if (!access.https_ports.empty()) inbound.https.numbers.emplace(access.https_ports.begin(), access.https_ports.end());
  // E2B's SDKs fail on `rules` that are an array.
  const egress::ShownPolicy outbound(policy, dialect == Dialect::cubesandbox ? "rules" : "requestRules");
  return to_plain_json(Merged{inbound, outbound});
}

}  // namespace

std::string shown_team(const std::string& team) { return team == operator_team ? "" : team; }

ConnectedSandbox to_connected(const Sandbox& sandbox, const Call& call) {
  return {identity_of(sandbox.record()), tokens_of(sandbox.record(), call)};
}

ListedSandbox to_listed(const Sandbox& sandbox) {
  const SandboxRecord& record = sandbox.record();
  ListedSandbox listed{.identity = identity_of(record),
                       .state = record.state,
                       .address = record.address,
                       .team = shown_team(record.team),
                       .started_at = record.started_at,
                       .end_at = record.paused_at.value_or(sandbox.end_time().value_or(no_end)),
                       .expires_at = record.paused_at ? sandbox.end_time() : std::nullopt,
                       .size = record.size,
                       .metadata = record.metadata};
  if (record.policy.paused_retention > 0) listed.paused_retention = record.policy.paused_retention;
  for (const Mount& mount : record.access.mounts) {
    if (mount.is_volume()) listed.volume_mounts.push_back({mount.volume_name, mount.path, mount.read_only});
  }
  return listed;
}

SandboxDetail to_detail(const Sandbox& sandbox, const Call& call) {
  const SandboxRecord& record = sandbox.record();
  const egress::Policy policy = egress::from_saved_form(record.access.network.policy);
  return {.listed = to_listed(sandbox),
          .tokens = tokens_of(record, call),
          .node = call.services.cluster ? call.services.node_name : "",
          .idle_timeout = record.policy.idle_timeout,
          .internet_access = policy.internet_access,
          .network = network_json(record.access, policy, call.dialect),
          .lifecycle = {record.access.auto_resume, record.policy.auto_pause ? "pause" : "kill"}};
}

SnapshotView to_snapshot_view(const SnapshotRecord& record) {
  SnapshotView view{.id = record.id, .team = shown_team(record.team)};
  if (!record.name.empty()) view.names = {record.name};
  return view;
}

}  // namespace envd::bridge
