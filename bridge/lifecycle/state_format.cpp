#include "bridge/lifecycle/state_format.hpp"

#include <algorithm>
#include <array>

#include "base/secret.hpp"
#include "bridge/guest/registry.hpp"
#include "rpc/address.hpp"

namespace envd::bridge {
namespace {

constexpr std::array<std::string_view, 4> state_names = {"starting", "running", "paused", "ending"};
constexpr std::array<std::string_view, 12> step_names = {"none",     "create", "initialize", "reregister",
                                                         "pause",    "expire", "resume",     "freeze",
                                                         "snapshot", "clear",  "kill",       "forget"};
constexpr std::array<std::string_view, 4> reason_names = {"killed", "timeout", "crashed", "failed_to_boot"};
static_assert(step_names.size() == static_cast<std::size_t>(Step::forget) + 1);

template <class Enum, std::size_t size>
void read_name(JsonObject& object, std::string_view key, const std::array<std::string_view, size>& names,
               Enum& target) {
  std::string name;
  object.require(key, name);
  const auto* known = std::ranges::find(names, name);
  if (known == names.end()) {
    object.reject(key, "is not one that this bridge knows");
  } else {
    target = static_cast<Enum>(known - names.begin());
  }
}

void write_intent(JsonWriter& json, const Intent& intent) {
  if (intent.step == Step::none && intent.other_token.empty()) return;
  json.key("intent").begin_object().member("step", step_names.at(static_cast<std::size_t>(intent.step)));
  json.member("originID", intent.origin_id).member("snapshotID", intent.snapshot_id);
  json.member("otherToken", intent.other_token);
  if (!intent.keep_memory) json.member("memory", false);
  json.end_object();
}

void read_intent(JsonObject& file, Intent& intent) {
  if (!file.has("intent")) return;
  JsonObject object = file.object("intent");
  read_name(object, "step", step_names, intent.step);
  object.read("originID", intent.origin_id).read("snapshotID", intent.snapshot_id);
  object.read("otherToken", intent.other_token).read("memory", intent.keep_memory);
}

void write_end(JsonWriter& json, const std::optional<End>& end) {
  if (!end) return;
  json.key("end").begin_object().member("reason", name_of(end->reason)).member("message", end->message);
  write_time(json, "time", end->time).end_object();
}

void read_end(JsonObject& file, std::optional<End>& end) {
  if (!file.has("end")) return;
  JsonObject object = file.object("end");
  read_name(object, "reason", reason_names, end.emplace().reason);
  object.read("message", end->message).require("time", end->time);
}

}  // namespace

void write_rules(JsonWriter& json, const NetworkRules& rules) {
  if (!rules.policy.empty()) json.member("networkPolicy", rules.policy).member("hasNetworkRules", rules.need_enforcing);
}

void read_rules(JsonObject& file, NetworkRules& rules) {
  file.read("networkPolicy", rules.policy).read("hasNetworkRules", rules.need_enforcing);
}

Result<JsonObject> open_versioned(std::string_view text) {
  TRY_LET(file, JsonObject::parse(text));
  std::int64_t version = 0;
  TRY(file.require("version", version).status());
  if (version > format_version) {
    return fail(Code::unimplemented, "its version is {}, and this bridge reads {}", version, format_version);
  }
  return std::move(file);
}

std::string_view name_of(State state) { return state_names.at(static_cast<std::size_t>(state)); }

std::string_view name_of(EndReason reason) { return reason_names.at(static_cast<std::size_t>(reason)); }

void read_size(JsonObject& object, MachineSize& size) {
  object.read("cpuCount", size.cpu_count).read("memoryMB", size.memory_mb).read("diskSizeMB", size.disk_size_mb);
}

void write_size(JsonWriter& json, const MachineSize& size) {
  json.member("cpuCount", size.cpu_count).member("memoryMB", size.memory_mb).member("diskSizeMB", size.disk_size_mb);
}

std::string to_state_file(const SandboxRecord& record) {
  const Access& access = record.access;
  const Policy& policy = record.policy;
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("version", format_version).member("sandboxID", record.id);
  json.member("state", name_of(record.state)).member("launched", record.launched).member("address", record.address);
  json.member("accessToken", access.access_token).member("trafficToken", access.traffic_token);
  json.member("envdVersion", record.envd_version).member("templateID", record.template_id);
  json.member("idempotencyKey", record.idempotency.key);
  write_map(json, "metadata", record.metadata);
  write_settings(json, record.settings);
  write_size(json, record.size);
  json.member("allowPublicTraffic", access.public_traffic).member("maskRequestHost", access.masked_host);
  json.member("idleTimeout", policy.idle_timeout).member("pausedRetentionSeconds", policy.paused_retention);
  json.member("autoPause", policy.auto_pause).member("autoResume", access.auto_resume);
  write_time(json, "startedAt", record.started_at);
  write_time(json, "endAt", record.end_at);
  write_time(json, "pausedAt", record.paused_at);
  json.member("teamID", record.team).member("requestHash", record.idempotency.request_hash);
  json.member("lifetime", policy.lifetime);
  write_time(json, "runningSince", record.running_since);
  write_time(json, "retainedSince", record.retained_since);
  write_rules(json, access.network);
  write_mounts(json, access.mounts);
  write_https_ports(json, access.https_ports);
  if (record.network_isolated) json.member("networkIsolated", *record.network_isolated);
  if (!record.hostname.empty()) json.member("hostname", record.hostname);
  if (record.pooled) json.member("pooled", true);
  if (record.paused_without_memory) json.member("pausedWithoutMemory", true);
  if (!policy.auto_pause_memory) json.member("autoPauseMemory", false);
  write_intent(json, record.intent);
  write_end(json, record.end);
  json.end_object();
  return text + "\n";
}

Result<> from_state_file(std::string_view text, SandboxRecord& record) {
  Access& access = record.access;
  Policy& policy = record.policy;
  TRY_LET(file, open_versioned(text));
  file.require("sandboxID", record.id).require("launched", record.launched).require("address", record.address);
  read_name(file, "state", state_names, record.state);
  file.require("accessToken", access.access_token).require("trafficToken", access.traffic_token);
  file.read("envdVersion", record.envd_version).read("templateID", record.template_id);
  file.read("idempotencyKey", record.idempotency.key).read("metadata", record.metadata);
  read_settings(file, record.settings);
  read_size(file, record.size);
  file.read("allowPublicTraffic", access.public_traffic).read("maskRequestHost", access.masked_host);
  file.read("idleTimeout", policy.idle_timeout).read("pausedRetentionSeconds", policy.paused_retention);
  file.read("autoPause", policy.auto_pause).read("autoResume", access.auto_resume);
  file.require("startedAt", record.started_at).read("endAt", record.end_at).read("pausedAt", record.paused_at);

  // The first release wrote none of these.
  if (record.visible()) record.running_since = record.started_at;
  record.retained_since = record.paused_at;
  file.read("teamID", record.team).read("requestHash", record.idempotency.request_hash);
  file.read("lifetime", policy.lifetime);
  file.read("runningSince", record.running_since).read("retainedSince", record.retained_since);
  read_rules(file.read("networkIsolated", record.network_isolated), access.network);
  read_mounts(file, access.mounts);
  access.https_ports = read_https_ports(file).value_or(Ports());
  file.read("hostname", record.hostname).read("pooled", record.pooled);
  file.read("pausedWithoutMemory", record.paused_without_memory).read("autoPauseMemory", policy.auto_pause_memory);
  read_intent(file, record.intent);
  read_end(file, record.end);

  if (policy.idle_timeout < 0 || policy.paused_retention < 0) file.reject("a timeout", "is negative");
  TRY(file.status());
  TRY(clean_secret(access.access_token, "accessToken"));
  TRY(clean_secret(access.traffic_token, "trafficToken"));
  if (!record.intent.other_token.empty()) TRY(clean_secret(record.intent.other_token, "otherToken"));
  if (record.visible()) TRY(Address::parse(record.address));
  return check_sandbox_id(record.id);
}

std::string to_state_file(const SnapshotRecord& record) {
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("version", format_version).member("snapshotID", record.id);
  json.member("complete", record.complete).member("name", record.name).member("sandboxID", record.sandbox_id);
  json.member("accessToken", record.access_token);
  write_settings(json, record.settings);
  write_rules(json, record.network);
  write_mounts(json, record.mounts);
  write_size(json, record.size);
  json.member("allowPublicTraffic", record.public_traffic);
  write_time(json, "takenAt", record.taken_at).member("teamID", record.team).end_object();
  return text + "\n";
}

Result<> from_state_file(std::string_view text, SnapshotRecord& record) {
  TRY_LET(file, open_versioned(text));
  file.require("snapshotID", record.id).require("complete", record.complete).read("name", record.name);
  file.read("teamID", record.team).read("sandboxID", record.sandbox_id).require("accessToken", record.access_token);
  read_settings(file, record.settings);
  read_rules(file.read("allowPublicTraffic", record.public_traffic), record.network);
  read_mounts(file, record.mounts);
  read_size(file, record.size);
  return file.require("takenAt", record.taken_at).status();
}

}  // namespace envd::bridge
