// All that is known of a template and its builds, and the JSON of its state file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bridge/lifecycle/machines.hpp"

namespace envd::bridge {

inline constexpr std::string_view default_tag = "default";

enum class BuildStatus { waiting, building, ready, error };
EnumType describe(BuildStatus);

struct BuildRecord {
  bool has_ended() const { return status == BuildStatus::ready || status == BuildStatus::error; }
  // A lower bound on the size, since the disk size is not known before the build.
  MachineSize least_size() const { return {size.cpu_count, size.memory_mb, min_free_mb}; }
  void describe(Fields& f);
  void set_failed(std::string step, std::string message);

  std::string id;  // a UUID
  BuildStatus status = BuildStatus::waiting;
  std::vector<std::string> wanted_tags;  // moved to this build once it is ready
  MachineSize size;
  std::int64_t min_free_mb = 0;
  NetworkRules network;  // its sandboxes cannot start with looser rules
  std::string recipe;    // kept if the API allows a rebuild; it holds no credentials
  Idempotency idempotency;
  std::string start_key;  // the Idempotency-Key of the call that started it
  std::string envd_version;
  std::string failed_step;
  std::string failure;
  Timestamp created_at;
  Timestamp updated_at;
};

struct Tag {
  std::string build_id;
  Timestamp created_at;
};

// A tag in the format of the state file and the API.
struct NamedTag {
  std::string name;
  Tag tag;

  void describe(Fields& f) {
    f.required("tag", name).required("buildID", tag.build_id).required("createdAt", tag.created_at);
  }
};

struct TemplateRecord {
  // Represents one of the launcher's own templates as a record with one build.
  static TemplateRecord of(const TemplateInfo& hand_made);

  const BuildRecord* build(std::string_view build_id) const;
  BuildRecord* build(std::string_view build_id);
  // Finds the build with this tag. A build id works as a tag too, if that build has any tag.
  const BuildRecord* tagged(std::string_view tag) const;
  // The build with the default tag, or else the latest.
  const BuildRecord& current_build() const;
  std::vector<std::string> tags_of(std::string_view build_id) const;
  std::vector<NamedTag> listed_tags() const;
  bool has_unfinished_build() const;
  // Only the operator can publish to other teams, or one team's `base` could become another's.
  bool is_usable_by(std::string_view viewer) const {
    return may_see(viewer, team) || (is_public && team == operator_team);
  }

  std::string id;
  std::string team{operator_team};
  std::vector<std::string> names;
  bool is_hand_made = false;
  bool is_public = false;
  std::vector<BuildRecord> builds;  // oldest first; never empty
  std::map<std::string, Tag, std::less<>> tags;
  std::int64_t build_count = 0;
  std::int64_t spawn_count = 0;
  std::optional<Timestamp> last_spawned_at;
  Timestamp created_at;
  Timestamp updated_at;
};

std::string new_build_id();

std::string to_state_file(const TemplateRecord& record);
Result<> from_state_file(std::string_view text, TemplateRecord& record);

}  // namespace envd::bridge
