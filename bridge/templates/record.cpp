#include "bridge/templates/record.hpp"

#include <algorithm>
#include <array>

#include "base/secret.hpp"
#include "bridge/shared/state_file.hpp"

namespace envd::bridge {
namespace {

// Formats 16 bytes as a UUID, since E2B's clients parse a build's id as one.
std::string as_uuid(std::string bytes) {
  bytes[6] = static_cast<char>((bytes[6] & 0x0F) | 0x40);
  bytes[8] = static_cast<char>((bytes[8] & 0x3F) | 0x80);
  std::string text = to_hex(bytes.substr(0, 16));
  for (const std::size_t dash : {8, 13, 18, 23}) text.insert(dash, "-");
  return text;
}

// The file has the tags as a list.
struct TemplateFile {
  TemplateRecord record;
  std::vector<NamedTag> tags;

  void describe(Fields& f) {
    f.required("templateID", record.id).add("teamID", record.team).add("names", record.names);
    f.add("public", record.is_public).add("buildCount", record.build_count).add("spawnCount", record.spawn_count);
    f.nullable("lastSpawnedAt", record.last_spawned_at).required("createdAt", record.created_at);
    f.required("updatedAt", record.updated_at).add("builds", record.builds).add("tags", tags);
  }
};

}  // namespace

EnumType describe(BuildStatus) {
  static constexpr std::array<EnumValue, 4> values = {{{0, "waiting"}, {1, "building"}, {2, "ready"}, {3, "error"}}};
  return {"", values};
}

void BuildRecord::describe(Fields& f) {
  f.required("buildID", id).required("status", status).add("tags", wanted_tags);
  size.describe(f);
  network.describe(f);
  f.add("minFreeDiskMb", min_free_mb).add("recipe", recipe).add("idempotencyKey", idempotency.key);
  f.add("requestHash", idempotency.request_hash).add("startKey", start_key).add("envdVersion", envd_version);
  f.add("failedStep", failed_step)
      .add("failure", failure)
      .required("createdAt", created_at)
      .required("updatedAt", updated_at);
}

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

std::vector<NamedTag> TemplateRecord::listed_tags() const {
  std::vector<NamedTag> listed;
  listed.reserve(tags.size());
  for (const auto& [name, tag] : tags) listed.push_back({name, tag});
  return listed;
}

std::string to_state_file(const TemplateRecord& record) {
  return write_state_file(TemplateFile{record, record.listed_tags()});
}

Result<> from_state_file(std::string_view text, TemplateRecord& record) {
  TemplateFile file;
  TRY(read_state_file(text, file));
  record = std::move(file.record);
  if (record.builds.empty()) return fail(Code::invalid_argument, "builds is empty");
  for (const auto& [name, tag] : file.tags) {
    if (!record.build(tag.build_id)) return fail(Code::invalid_argument, "a tag's buildID is not that of a build");
    record.tags[name] = tag;
  }
  return {};
}

}  // namespace envd::bridge
