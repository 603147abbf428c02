// Parses the bodies of API calls. A field that asks for an unsupported feature gives an error that names the field.
#pragma once

#include <optional>

#include "bridge/api/call.hpp"
#include "bridge/api/mounts.hpp"

namespace envd::bridge {

// Reads a non-negative number of seconds.
void read_seconds(JsonObject& body, std::string_view name, std::int64_t& target);
// Reads `timeout`, where -1 means never.
std::optional<Timeout> read_timeout(JsonObject& body, Dialect dialect);
// Like read_timeout, but treats 0 as absent, which is how some clients omit it.
std::optional<Timeout> read_optional_timeout(JsonObject& body, Dialect dialect);
// Like read_optional_timeout, but falls back on the dialect's default. For a new sandbox.
Timeout read_initial_timeout(JsonObject& body, Dialect dialect);
// `unimplemented`, naming the field, if memory is to be dropped and the launcher cannot do that.
Task<Result<>> check_memory_option(Call& call, std::string_view name, bool keep_memory);
// Call after reading all fields. Returns the first validation error, or else an error for the first unread field.
Result<> finish(const JsonObject& body);

struct Registration {
  request::Register request;
  Duration ready_timeout;
  MountRequest mounts;
};

Result<Registration> read_registration(JsonObject& body);
// Reads the inbound traffic settings of a `network` object.
Result<request::Update> read_network(JsonObject& network);
Result<SandboxRecord> read_creation(JsonObject& body, Dialect dialect);

// Reads `tags`, in lower case and without duplicates. A tag may be spelled NAME:TAG.
Result<std::vector<std::string>> read_tags(JsonObject& body);
Result<> check_build_size(const BuildRecord& build);

}  // namespace envd::bridge
