// One of E2B's lifecycle events, as the API gives it and as the file of events holds it.
#pragma once

#include "base/fields.hpp"

namespace envd::bridge {

enum class EventType { created, updated, paused, resumed, checkpointed, killed };

inline EnumType describe(EventType) {
  static constexpr std::array<EnumValue, 6> values = {{{0, "sandbox.lifecycle.created"},
                                                       {1, "sandbox.lifecycle.updated"},
                                                       {2, "sandbox.lifecycle.paused"},
                                                       {3, "sandbox.lifecycle.resumed"},
                                                       {4, "sandbox.lifecycle.checkpointed"},
                                                       {5, "sandbox.lifecycle.killed"}}};
  return {"", values};
}

// The run that has just ended, for billing.
struct Execution {
  Timestamp started_at;
  std::int64_t millis = 0;
  std::int64_t cpu_count = 0;
  std::int64_t memory_mb = 0;

  void describe(Fields& f) {
    f.add("started_at", started_at)
        .add("execution_time", millis)
        .add("vcpu_count", cpu_count)
        .add("memory_mb", memory_mb);
  }
};

struct EventData {
  std::string new_end;
  std::string snapshot_id;
  std::string rolled_back_to;
  std::string reason;
  std::string kill_reason;  // E2B's word for the reason
  std::string message;
  std::optional<Execution> execution;
  std::optional<StringMap> metadata;

  void describe(Fields& f) {
    f.sparse("set_timeout", new_end).sparse("snapshot_id", snapshot_id).sparse("rollback", rolled_back_to);
    f.sparse("reason", reason).sparse("kill_reason", kill_reason).sparse("message", message);
    f.add("execution", execution).add("sandbox_metadata", metadata);
  }
};

struct SandboxEvent {
  std::string version = "v2";
  std::string id;
  EventType type = EventType::created;
  Timestamp time;
  std::string sandbox_id;
  std::string team_uuid;
  std::string team;  // empty for the operator
  std::string template_id;
  std::string build_id;
  std::string execution_id;
  EventData data;

  void describe(Fields& f) {
    f.add("version", version).add("id", id).required("type", type).required("timestamp", time);
    f.required("sandboxId", sandbox_id).add("sandboxTeamId", team_uuid).sparse("team", team);
    f.add("sandboxTemplateId", template_id).add("sandboxBuildId", build_id).add("sandboxExecutionId", execution_id);
    f.add("eventData", data);
  }
};

// "created", where name_of gives "sandbox.lifecycle.created".
inline std::string_view short_name_of(EventType type) { return name_of(type).substr(name_of(type).rfind('.') + 1); }

}  // namespace envd::bridge
