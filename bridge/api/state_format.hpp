// Records as the JSON of their state files. docs/bridge.md describes the format.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"
#include "bridge/api/json.hpp"
#include "bridge/record.hpp"

namespace envd::bridge {

struct SnapshotRecord {
  std::string id;
  bool complete = false;  // otherwise a restart has the launcher forget it
  std::string name;
  std::string sandbox_id;
  std::string access_token;  // which the agent inside still holds, and which a restored copy is rotated from
  GuestSettings settings;
  Timestamp taken_at;
};

std::string_view name_of(State state);

// These have the same fields wherever they appear: in requests, the launcher's answers, /init and state files.
void read_settings(JsonObject& object, GuestSettings& settings);
void write_settings(JsonWriter& json, const GuestSettings& settings);
void read_size(JsonObject& object, MachineSize& size);
void write_size(JsonWriter& json, const MachineSize& size);

std::string to_state_file(const SandboxRecord& record);
std::string to_state_file(const SnapshotRecord& record);
// A file of a later version is `unimplemented`; any other error means damage.
Result<> from_state_file(std::string_view text, SandboxRecord& record);
Result<> from_state_file(std::string_view text, SnapshotRecord& record);

}  // namespace envd::bridge
