// Turns the bodies of API calls into lifecycle requests. A field that asks for an unsupported feature gives an error
// that names the field.
#pragma once

#include <optional>

#include "bridge/api/bodies.hpp"
#include "bridge/api/call.hpp"
#include "bridge/api/mounts.hpp"

namespace envd::bridge {

// Call after reading all fields. Returns the first validation error, or else an error for the first unread field.
Result<> finish(const JsonObject& body);

// For a call whose body is this one message.
template <Message Body>
Result<Body> read_body(Call& call) {
  Body body;
  TRY(finish(call.body.read(body)));
  return body;
}

// CubeSandbox's timeouts count idle time; E2B's count from now.
Timeout to_timeout(std::int64_t seconds, Dialect dialect);
// Treats 0 as absent, which is how some clients omit it.
std::optional<Timeout> optional_timeout(const TimeoutBody& given, Dialect dialect);
// The same, but falls back on the dialect's default. For a new sandbox.
Timeout initial_timeout(const TimeoutBody& given, Dialect dialect);
// `unimplemented`, naming the field, if memory is to be dropped and the launcher cannot do that.
Task<Result<>> check_memory_option(Call& call, std::string_view name, bool keep_memory);
Result<> check_supported(const InboundSettings& inbound);

struct Registration {
  request::Register request;
  Duration ready_timeout;
  MountRequest mounts;
};

struct Creation {
  SandboxRecord record;
  Timeout timeout;
  MountRequest mounts;
};

// These two read all but the outbound rules.
Result<Registration> read_registration(JsonObject& body);
Result<Creation> read_creation(JsonObject& body, Dialect dialect);

}  // namespace envd::bridge
