// The API's response messages for templates and builds. Each has the union of the fields that the SDKs expect.
#pragma once

#include "bridge/templates/build_log.hpp"
#include "bridge/templates/record.hpp"

namespace envd::bridge {

struct BuildFacts {
  std::string id;
  MachineSize size;
  std::string envd_version;

  void describe(Fields& f) { size.describe(f.add("buildID", id).add("envdVersion", envd_version)); }
};

struct BuildView {
  BuildFacts facts;
  BuildStatus status = BuildStatus::waiting;
  std::vector<std::string> tags;
  Timestamp created_at;
  Timestamp updated_at;
  std::optional<Timestamp> finished_at;

  void describe(Fields& f) {
    facts.describe(f);
    f.add("status", status)
        .add("tags", tags)
        .add("createdAt", created_at)
        .add("updatedAt", updated_at)
        .add("finishedAt", finished_at);
  }
};

struct TemplateNames {
  std::string id;
  bool is_public = false;
  std::vector<std::string> names;

  void describe(Fields& f) {
    f.add("templateID", id).add("public", is_public).add("names", names).add("aliases", names);
  }
};

struct TemplateView {
  TemplateNames names;
  std::string team;
  BuildFacts current;
  BuildStatus build_status = BuildStatus::waiting;
  std::int64_t build_count = 0;
  std::int64_t spawn_count = 0;
  bool is_default = false;
  std::optional<std::string> created_by;  // always null
  std::optional<Timestamp> last_spawned_at;
  Timestamp created_at;
  Timestamp updated_at;
  std::optional<BuildView> default_build;
  std::vector<BuildView> builds;  // omitted in lists
  // For CubeSandbox's SDKs.
  std::string job_status;
  std::string job_id;
  std::string last_error;

  void describe(Fields& f) {
    names.describe(f);
    current.describe(f);
    f.sparse("team", team)
        .add("buildStatus", build_status)
        .add("buildCount", build_count)
        .add("spawnCount", spawn_count);
    f.add("isDefault", is_default).nullable("createdBy", created_by).nullable("lastSpawnedAt", last_spawned_at);
    f.add("createdAt", created_at)
        .add("updatedAt", updated_at)
        .add("defaultBuild", default_build)
        .sparse("builds", builds);
    f.add("status", job_status).add("jobID", job_id).add("lastError", last_error);
  }
};

struct TemplateAlias {
  std::string id;
  bool is_public = false;

  void describe(Fields& f) { f.add("templateID", id).add("public", is_public); }
};

struct TaggedBuild {
  std::string build_id;
  std::vector<std::string> tags;

  void describe(Fields& f) { f.add("buildID", build_id).add("tags", tags); }
};

struct RequestedBuild {
  TemplateNames names;
  TaggedBuild build;

  void describe(Fields& f) {
    names.describe(f);
    build.describe(f);
  }
};

struct UploadLink {
  bool is_present = false;
  std::string url;

  void describe(Fields& f) { f.add("present", is_present).add("url", url); }
};

struct BuildFailure {
  std::string message;
  std::string step;

  void describe(Fields& f) { f.add("message", message).add("step", step); }
};

// A build's state and a page of its log. The status and logs routes use different JSON keys for the page.
struct BuildProgress {
  std::string template_id;
  std::string build_id;
  BuildStatus status = BuildStatus::waiting;
  std::optional<BuildFailure> reason;
  std::string_view entries_key;
  std::vector<LogEntry> entries;
  std::string_view messages_key;
  std::vector<std::string> messages;
  // For CubeSandbox's SDKs.
  std::int64_t percent = 0;
  std::string error;
  std::optional<std::string> phase;

  void describe(Fields& f) {
    f.add("templateID", template_id).add("buildID", build_id).add("status", status).add("reason", reason);
    f.add(entries_key, entries).add(messages_key, messages);
    f.add("progress", percent).add("message", error).add("errorMessage", error).add("phase", phase);
  }
};

}  // namespace envd::bridge
