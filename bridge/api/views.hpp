// The objects that the API answers with.
#pragma once

#include "bridge/api/call.hpp"

namespace envd::bridge {

// Adds `team`, except for what is the operator's.
void write_team(JsonWriter& json, std::string_view team);

// What a client needs to use a sandbox, its tokens included.
void write_sandbox(JsonWriter& json, const SandboxRecord& record, const Call& call);
Reply sandbox_reply(int status, const Call& call, const Sandbox& sandbox);
// An item of a list; it holds no token.
void write_listed(JsonWriter& json, const Sandbox& sandbox);
void write_detail(JsonWriter& json, const Sandbox& sandbox, const Call& call);
void write_snapshot(JsonWriter& json, const SnapshotRecord& record);

}  // namespace envd::bridge
