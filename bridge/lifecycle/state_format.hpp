// Records as the JSON of their state files. docs/bridge.md describes the format.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"
#include "bridge/lifecycle/record.hpp"
#include "rpc/json_object.hpp"

namespace envd::bridge {

inline constexpr std::int64_t format_version = 1;

std::string_view name_of(State state);
std::string_view name_of(EndReason reason);

// The fields are the same in the API, the launcher's answers and state files.
void read_size(JsonObject& object, MachineSize& size);
void write_size(JsonWriter& json, const MachineSize& size);

void read_rules(JsonObject& file, NetworkRules& rules);
void write_rules(JsonWriter& json, const NetworkRules& rules);
Result<JsonObject> open_versioned(std::string_view text);

std::string to_state_file(const SandboxRecord& record);
std::string to_state_file(const SnapshotRecord& record);
// A file of a later version is `unimplemented`; any other error means damage.
Result<> from_state_file(std::string_view text, SandboxRecord& record);
Result<> from_state_file(std::string_view text, SnapshotRecord& record);

}  // namespace envd::bridge
