// Records as the JSON of their state files. docs/bridge.md describes the format.
#pragma once

#include "bridge/lifecycle/record.hpp"
#include "bridge/shared/state_file.hpp"

namespace envd::bridge {

inline std::string to_state_file(const SandboxRecord& record) { return write_state_file(record); }
inline std::string to_state_file(const SnapshotRecord& record) { return write_state_file(record); }
// Like read_state_file, but also validates the record.
Result<> from_state_file(std::string_view text, SandboxRecord& record);
inline Result<> from_state_file(std::string_view text, SnapshotRecord& record) { return read_state_file(text, record); }

}  // namespace envd::bridge
