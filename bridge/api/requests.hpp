// The bodies of API calls. A field that asks for what the bridge does not do is an error that names it.
#pragma once

#include <optional>

#include "bridge/api/fleet.hpp"
#include "bridge/api/json.hpp"

namespace envd::bridge {

// A count of seconds that is 0 or more.
void read_seconds(JsonObject& body, std::string_view name, std::int64_t& target);
// `timeout`, where -1 is never.
std::optional<Lifetime> read_lifetime(JsonObject& body);
// The same where 0 makes no sense, and is how some clients leave it out.
std::optional<Lifetime> read_initial_lifetime(JsonObject& body);
// A switch that may only be on: `unimplemented` if it is false.
Result<> refuse_false(JsonObject& body, std::string_view name, std::string_view what);
// After the reads: the first mistake, or else the first field that nothing took.
Result<> finish(const JsonObject& body);

Result<Registration> read_registration(std::string id, JsonObject& body);
Result<SandboxRecord> read_creation(JsonObject& body, bool from_seacloud);

}  // namespace envd::bridge
