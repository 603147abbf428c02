#include "bridge/templates/record.hpp"

#include <algorithm>
#include <array>

#include "base/secret.hpp"
#include "bridge/lifecycle/state_format.hpp"

namespace envd::bridge {
namespace {

constexpr std::array<std::string_view, 4> status_names = {"waiting", "building", "ready", "error"};

// E2B's clients parse a build's id as one.
std::string as_uuid(std::string bytes) {
  bytes[6] = static_cast<char>((bytes[6] & 0x0F) | 0x40);
  bytes[8] = static_cast<char>((bytes[8] & 0x3F) | 0x80);
  std::string text = to_hex(bytes.substr(0, 16));
  for (const std::size_t dash : {8, 13, 18, 23}) text.insert(dash, "-");
  return text;
}

void write_build(JsonWriter& json, const BuildRecord& build) {
  json.begin_object().member("buildID", build.id).member("status", name_of(build.status));
  write_strings(json, "tags", build.wanted_tags);
  write_size(json, build.size);
  write_rules(json, build.network);
  json.member("minFreeDiskMb", build.min_free_mb).member("recipe", build.recipe);
  json.member("idempotencyKey", build.idempotency.key).member("requestHash", build.idempotency.request_hash);
  json.member("startKey", build.start_key).member("envdVersion", build.envd_version);
  json.member("failedStep", build.failed_step).member("failure", build.failure);
  write_time(json, "createdAt", build.created_at);
  write_time(json, "updatedAt", build.updated_at).end_object();
}

BuildRecord read_build(JsonObject& object) {
  BuildRecord build;
  std::string status;
  object.require("buildID", build.id).require("status", status).read("tags", build.wanted_tags);
  const auto* const known = std::ranges::find(status_names, status);
  if (known == status_names.end()) object.reject("status", "is unknown");
  if (known != status_names.end()) build.status = static_cast<BuildStatus>(known - status_names.begin());
  read_size(object, build.size);
  read_rules(object, build.network);
  object.read("minFreeDiskMb", build.min_free_mb).read("recipe", build.recipe);
  object.read("idempotencyKey", build.idempotency.key).read("requestHash", build.idempotency.request_hash);
  object.read("startKey", build.start_key).read("envdVersion", build.envd_version);
  object.read("failedStep", build.failed_step).read("failure", build.failure);
  object.require("createdAt", build.created_at).require("updatedAt", build.updated_at);
  return build;
}

}  // namespace

std::string_view name_of(BuildStatus status) { return status_names.at(static_cast<std::size_t>(status)); }

std::string new_build_id() { return as_uuid(random_bytes(16)); }

void BuildRecord::set_failed(std::string step, std::string message) {
  status = BuildStatus::error;
  failed_step = std::move(step);
  failure = std::move(message);
  updated_at = Timestamp::now();
}

TemplateRecord TemplateRecord::of(const TemplateInfo& hand_made) {
  const Timestamp time = hand_made.built_at;
  const BuildRecord only{.id = as_uuid(sha256(hand_made.names.front() + hand_made.build_id)),
                         .status = BuildStatus::ready,
                         .size = hand_made.size,
                         .created_at = time,
                         .updated_at = time};
  return {.id = hand_made.names.front(),
          .names = hand_made.names,
          .is_hand_made = true,
          .is_public = true,
          .builds = {only},
          .tags = {{std::string(default_tag), {only.id, time}}},
          .build_count = 1,
          .created_at = time,
          .updated_at = time};
}

const BuildRecord* TemplateRecord::build(std::string_view build_id) const {
  const auto found = std::ranges::find(builds, build_id, &BuildRecord::id);
  return found == builds.end() ? nullptr : &*found;
}

BuildRecord* TemplateRecord::build(std::string_view build_id) {
  return const_cast<BuildRecord*>(std::as_const(*this).build(build_id));
}

const BuildRecord* TemplateRecord::tagged(std::string_view tag) const {
  if (const auto found = tags.find(tag); found != tags.end()) return build(found->second.build_id);
  return tags_of(tag).empty() ? nullptr : build(tag);
}

const BuildRecord& TemplateRecord::current_build() const {
  const BuildRecord* by_default = tagged(default_tag);
  return by_default ? *by_default : builds.back();
}

std::vector<std::string> TemplateRecord::tags_of(std::string_view build_id) const {
  std::vector<std::string> found;
  for (const auto& [name, tag] : tags) {
    if (tag.build_id == build_id) found.push_back(name);
  }
  return found;
}

bool TemplateRecord::has_unfinished_build() const { return !std::ranges::all_of(builds, &BuildRecord::has_ended); }

std::string to_state_file(const TemplateRecord& record) {
  std::string text;
  JsonWriter json(text);
  json.begin_object().member("version", format_version).member("templateID", record.id).member("teamID", record.team);
  write_strings(json, "names", record.names);
  json.member("public", record.is_public).member("buildCount", record.build_count);
  write_time(json.member("spawnCount", record.spawn_count), "lastSpawnedAt", record.last_spawned_at);
  write_time(json, "createdAt", record.created_at);
  write_time(json, "updatedAt", record.updated_at).key("builds").begin_array();
  for (const BuildRecord& build : record.builds) write_build(json, build);
  json.end_array().key("tags").begin_array();
  for (const auto& [name, tag] : record.tags) {
    json.begin_object().member("tag", name).member("buildID", tag.build_id);
    write_time(json, "createdAt", tag.created_at).end_object();
  }
  json.end_array().end_object();
  return text + "\n";
}

Result<> from_state_file(std::string_view text, TemplateRecord& record) {
  TRY_LET(file, open_versioned(text));
  file.require("templateID", record.id).read("teamID", record.team).read("names", record.names);
  file.read("public", record.is_public).read("buildCount", record.build_count);
  file.read("spawnCount", record.spawn_count).read("lastSpawnedAt", record.last_spawned_at);
  file.require("createdAt", record.created_at).require("updatedAt", record.updated_at);
  for (JsonObject& object : file.objects("builds")) record.builds.push_back(read_build(object));
  if (record.builds.empty()) file.reject("builds", "is empty");
  for (JsonObject& object : file.objects("tags")) {
    std::string name;
    Tag tag;
    object.require("tag", name).require("buildID", tag.build_id).require("createdAt", tag.created_at);
    if (!record.build(tag.build_id)) object.reject("buildID", "is not that of a build");
    record.tags[name] = std::move(tag);
  }
  return file.status();
}

}  // namespace envd::bridge
