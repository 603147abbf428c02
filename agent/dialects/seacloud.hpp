// SeaCloud's clients were written for SeaCloud's daemon, which extends envd's protocol. Its extra routes are served to
// any client with the token; the other differences apply only to SeaCloud's clients.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "agent/call.hpp"

namespace envd::agent::seacloud {

// Its Go client needs `size` as a number.
inline constexpr Style style{.extensions = true, .int64_as_number = true};

bool is_client(const http::RequestHead& request);
// The user for a request that names none; empty for the sandbox's default. SeaCloud's clients assume root: they keep
// scripts under /root and change user with su.
std::string_view implied_user(const Call& call);
// The name that GetResult takes. Empty for other clients, whose start event has no such field.
std::string command_id(const Call& call, const process::Command& command);
// SeaCloud's Python client indexes `entries` even when there are none. Returns whether a response was sent.
bool answer_empty_listing(Call& call);

struct GetResultRequest {
  std::string cmd_id;
  void describe(Fields& f) { f.add(1, "cmd_id", cmd_id); }
};

// SeaCloud's clients index these keys, so they are written even when empty.
struct GetResultResponse {
  std::optional<std::int32_t> exit_code;
  std::optional<std::string> out;
  std::optional<std::string> err;
  void describe(Fields& f) { f.zigzag(1, "exit_code", exit_code).add(2, "stdout", out).add(3, "stderr", err); }
};

// POST /run: runs a command to completion in one request. If the client disconnects, the command is killed.
Task<Result<>> run_command(Call& call);
// The exit code and held output of a command that has ended.
Task<Result<GetResultResponse>> get_result(Call& call, GetResultRequest request);

// POST /file and POST /files/batch. GET /file is GET /files.
Task<Result<>> write_file(Call& call);
Task<Result<>> write_batch(Call& call);

}  // namespace envd::agent::seacloud
