#include "bridge/api/state_format.hpp"

#include <algorithm>
#include <array>

#include "base/secret.hpp"
#include "bridge/routing.hpp"
#include "rpc/address.hpp"

namespace envd::bridge {
namespace {

constexpr std::int64_t format_version = 1;
constexpr std::array<std::string_view, 4> state_names = {"starting", "running", "paused", "ending"};

Result<JsonObject> open_versioned(std::string_view text) {
  TRY_LET(file, JsonObject::parse(text));
  std::int64_t version = 0;
  TRY(file.require("version", version).status());
  if (version > format_version) {
    return fail(Code::unimplemented, "its version is {}, and this bridge reads {}", version, format_version);
  }
  return std::move(file);
}

}  // namespace

std::string_view name_of(State state) { return state_names.at(static_cast<std::size_t>(state)); }

void read_settings(JsonObject& object, GuestSettings& settings) {
  object.read("envVars", settings.env_vars);
  object.read("defaultUser", settings.default_user).read("defaultWorkdir", settings.default_workdir);
}

void write_settings(JsonWriter& json, const GuestSettings& settings) {
  if (settings.env_vars) write_map(json, "envVars", *settings.env_vars);
  if (!settings.default_user.empty()) json.member("defaultUser", settings.default_user);
  if (!settings.default_workdir.empty()) json.member("defaultWorkdir", settings.default_workdir);
}

void read_size(JsonObject& object, MachineSize& size) {
  object.read("cpuCount", size.cpu_count).read("memoryMB", size.memory_mb).read("diskSizeMB", size.disk_size_mb);
}

void write_size(JsonWriter& json, const MachineSize& size) {
  json.member("cpuCount", size.cpu_count).member("memoryMB", size.memory_mb).member("diskSizeMB", size.disk_size_mb);
}

std::string to_state_file(const SandboxRecord& record) {
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("version", format_version).member("sandboxID", record.id);
  json.member("state", name_of(record.state)).member("launched", record.launched).member("address", record.address);
  json.member("accessToken", record.access_token).member("trafficToken", record.traffic_token);
  json.member("envdVersion", record.envd_version).member("templateID", record.template_id);
  json.member("idempotencyKey", record.idempotency_key);
  write_map(json, "metadata", record.metadata);
  write_settings(json, record.settings);
  write_size(json, record.size);
  const Policy& policy = record.policy;
  json.member("allowPublicTraffic", policy.public_traffic).member("maskRequestHost", policy.masked_host);
  json.member("idleTimeout", policy.idle_timeout).member("pausedRetentionSeconds", policy.paused_retention);
  json.member("autoPause", policy.auto_pause).member("autoResume", policy.auto_resume);
  write_time(json, "startedAt", record.started_at);
  write_time(json, "endAt", record.end_at);
  write_time(json, "pausedAt", record.paused_at).end_object();
  return text + "\n";
}

Result<> from_state_file(std::string_view text, SandboxRecord& record) {
  TRY_LET(file, open_versioned(text));
  std::string state;
  file.require("sandboxID", record.id).require("state", state).require("launched", record.launched);
  file.require("address", record.address);
  file.require("accessToken", record.access_token).require("trafficToken", record.traffic_token);
  file.read("envdVersion", record.envd_version).read("templateID", record.template_id);
  file.read("idempotencyKey", record.idempotency_key).read("metadata", record.metadata);
  read_settings(file, record.settings);
  read_size(file, record.size);
  Policy& policy = record.policy;
  file.read("allowPublicTraffic", policy.public_traffic).read("maskRequestHost", policy.masked_host);
  file.read("idleTimeout", policy.idle_timeout).read("pausedRetentionSeconds", policy.paused_retention);
  file.read("autoPause", policy.auto_pause).read("autoResume", policy.auto_resume);
  file.require("startedAt", record.started_at).read("endAt", record.end_at).read("pausedAt", record.paused_at);

  const auto* known = std::ranges::find(state_names, state);
  if (known == state_names.end()) file.reject("state", "is not one that a sandbox can be in");
  if (policy.idle_timeout < 0 || policy.paused_retention < 0) file.reject("a timeout", "is negative");
  TRY(file.status());
  record.state = static_cast<State>(known - state_names.begin());
  TRY(clean_secret(record.access_token, "accessToken"));
  TRY(clean_secret(record.traffic_token, "trafficToken"));
  if (record.state == State::running || record.state == State::paused) TRY(Address::parse(record.address));
  return check_sandbox_id(record.id);
}

std::string to_state_file(const SnapshotRecord& record) {
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("version", format_version).member("snapshotID", record.id);
  json.member("complete", record.complete).member("name", record.name).member("sandboxID", record.sandbox_id);
  json.member("accessToken", record.access_token);
  write_settings(json, record.settings);
  write_time(json, "takenAt", record.taken_at).end_object();
  return text + "\n";
}

Result<> from_state_file(std::string_view text, SnapshotRecord& record) {
  TRY_LET(file, open_versioned(text));
  file.require("snapshotID", record.id).require("complete", record.complete).read("name", record.name);
  file.read("sandboxID", record.sandbox_id).require("accessToken", record.access_token);
  read_settings(file, record.settings);
  return file.require("takenAt", record.taken_at).status();
}

}  // namespace envd::bridge
