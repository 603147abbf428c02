// How the bridge calls a launcher: a verb, one JSON object in, one JSON object out.
//
// An error's code picks the status: invalid_argument is 400, not_found 404, already_exists 409, unimplemented 501.
// A full disk is 507. All else is 500, and so is any other failed system call, since the bridge takes a 404 to mean
// that the guest is gone.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/flags.hpp"
#include "rpc/json_object.hpp"
#include "rpc/messages/launcher.hpp"

namespace envd::launcher {

// The bridge's request. Values that become paths or kernel arguments are read through these validating accessors.
struct Request : LauncherRequest {
  Result<std::string> checked_sandbox_id() const;
  Result<std::string> checked_snapshot_id() const;
  Result<std::string> checked_template_id(const std::vector<std::string>& known) const;
  Result<std::string> checked_path() const;
};

// Gives the answer's JSON.
using VerbFunction = Result<std::string>(const Request& request);

// Adapts a function that returns one of the contract's answer types, or nothing, to a VerbFunction.
template <auto Function, auto... Arguments>
Result<std::string> answering(const Request& request) {
  auto outcome = Function(Arguments..., request);
  TRY(outcome);
  if constexpr (std::is_same_v<decltype(outcome), Result<>>) {
    return "{}";
  } else {
    return to_plain_json(*outcome);
  }
}

struct Verb {
  std::string_view name;
  VerbFunction* run;
};

struct Launcher {
  std::string_view name;
  std::span<const Verb> verbs;  // `capabilities` is made from these
  bool can_drop_memory = false;
};

// Answers one call, and gives the exit code.
int serve(const Launcher& launcher, Arguments arguments);

// The value of an environment variable, or `fallback` if it is unset or empty.
std::string setting(const char* variable, std::string_view fallback = {});
// A line on stderr, which the bridge logs.
void warn(std::string_view message);

}  // namespace envd::launcher
