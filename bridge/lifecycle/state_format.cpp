#include "bridge/lifecycle/state_format.hpp"

#include "base/secret.hpp"
#include "bridge/guest/registry.hpp"
#include "rpc/address.hpp"

namespace envd::bridge {

EnumType describe(State) {
  static constexpr std::array<EnumValue, 4> values = {{{0, "starting"}, {1, "running"}, {2, "paused"}, {3, "ending"}}};
  return {"", values};
}

EnumType describe(Step) {
  static constexpr std::array<EnumValue, 12> values = {{{0, "none"},
                                                        {1, "create"},
                                                        {2, "initialize"},
                                                        {3, "reregister"},
                                                        {4, "pause"},
                                                        {5, "expire"},
                                                        {6, "resume"},
                                                        {7, "freeze"},
                                                        {8, "snapshot"},
                                                        {9, "clear"},
                                                        {10, "kill"},
                                                        {11, "forget"}}};
  static_assert(values.size() == static_cast<std::size_t>(Step::forget) + 1);
  return {"", values};
}

EnumType describe(EndReason) {
  static constexpr std::array<EnumValue, 4> values = {
      {{0, "killed"}, {1, "timeout"}, {2, "crashed"}, {3, "failed_to_boot"}}};
  return {"", values};
}

void Intent::describe(Fields& f) {
  f.required("step", step).sparse("originID", origin_id).sparse("snapshotID", snapshot_id);
  f.sparse("otherToken", other_token).add("memory", keep_memory);
}

void End::describe(Fields& f) { f.required("reason", reason).add("message", message).required("time", time); }

void SandboxRecord::describe(Fields& f) {
  f.required("sandboxID", id).required("state", state).required("launched", launched).required("address", address);
  f.required("accessToken", access.access_token).required("trafficToken", access.traffic_token);
  f.add("envdVersion", envd_version).add("templateID", template_id).add("idempotencyKey", idempotency.key);
  f.add("metadata", metadata);
  settings.describe(f);
  size.describe(f);
  f.add("allowPublicTraffic", access.public_traffic).add("maskRequestHost", access.masked_host);
  f.add("idleTimeout", policy.idle_timeout).add("pausedRetentionSeconds", policy.paused_retention);
  f.add("autoPause", policy.auto_pause).add("autoResume", access.auto_resume);
  f.required("startedAt", started_at).nullable("endAt", end_at).nullable("pausedAt", paused_at);

  // Release 1.0.0 wrote none of these.
  f.add("teamID", team).add("requestHash", idempotency.request_hash).add("lifetime", policy.lifetime);
  f.nullable("runningSince", running_since).nullable("retainedSince", retained_since);
  access.network.describe(f);
  f.sparse("mounts", access.mounts).sparse("httpsPorts", access.https_ports).add("networkIsolated", network_isolated);
  f.sparse("hostname", hostname).sparse("pooled", pooled).sparse("pausedWithoutMemory", paused_without_memory);
  f.add("autoPauseMemory", policy.auto_pause_memory).add("intent", intent).add("end", end);
}

void SnapshotRecord::describe(Fields& f) {
  f.required("snapshotID", id).required("complete", complete).add("name", name).add("sandboxID", sandbox_id);
  f.required("accessToken", access_token).required("takenAt", taken_at).add("teamID", team);
  settings.describe(f);
  network.describe(f);
  size.describe(f);
  f.sparse("mounts", mounts).add("allowPublicTraffic", public_traffic);
}

Result<> from_state_file(std::string_view text, SandboxRecord& record) {
  TRY(read_state_file(text, record));
  if (record.visible() && !record.running_since) record.running_since = record.started_at;
  if (!record.retained_since) record.retained_since = record.paused_at;

  if (record.policy.idle_timeout < 0 || record.policy.paused_retention < 0)
    return fail(Code::invalid_argument, "a timeout is negative");
  TRY(clean_secret(record.access.access_token, "accessToken"));
  TRY(clean_secret(record.access.traffic_token, "trafficToken"));
  if (!record.intent.other_token.empty()) TRY(clean_secret(record.intent.other_token, "otherToken"));
  if (record.visible()) TRY(Address::parse(record.address));
  return check_sandbox_id(record.id);
}

}  // namespace envd::bridge
