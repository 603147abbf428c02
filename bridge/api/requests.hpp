// The bodies of API calls. A field that asks for what the bridge does not do is an error that names it.
#pragma once

#include <optional>

#include "bridge/api/call.hpp"
#include "bridge/api/mounts.hpp"

namespace envd::bridge {

// A count of seconds that is 0 or more.
void read_seconds(JsonObject& body, std::string_view name, std::int64_t& target);
// `timeout`, where -1 is never.
std::optional<Timeout> read_timeout(JsonObject& body, Dialect dialect);
// The same where 0 makes no sense, and is how some clients leave it out.
std::optional<Timeout> read_optional_timeout(JsonObject& body, Dialect dialect);
// The same for a new sandbox, which gets the dialect's default.
Timeout read_initial_timeout(JsonObject& body, Dialect dialect);
// `unimplemented`, naming the field, if memory is to be dropped and the launcher cannot do that.
Task<Result<>> check_memory_option(Call& call, std::string_view name, bool keep_memory);
// After the reads: the first mistake, or else the first field that nothing took.
Result<> finish(const JsonObject& body);

struct Registration {
  request::Register request;
  Duration ready_timeout;
  MountRequest mounts;
};

Result<Registration> read_registration(JsonObject& body);
// What it says of inbound traffic.
Result<request::Update> read_network(JsonObject& network);
Result<SandboxRecord> read_creation(JsonObject& body, Dialect dialect);

// `tags`, in lower case and each once. One may be spelled NAME:TAG.
Result<std::vector<std::string>> read_tags(JsonObject& body);
Result<> check_build_size(const BuildRecord& build);

}  // namespace envd::bridge
