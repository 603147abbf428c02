#pragma once

#include <optional>
#include <string>

#include "rpc/json_object.hpp"

namespace envd::bridge {

// What the agent is told in /init. What is empty is not sent, and the agent keeps what it has.
struct GuestSettings {
  std::optional<StringMap> env_vars;
  std::string default_user;
  std::string default_workdir;

  // Fills in what is not set here. Variables are merged.
  void inherit(const GuestSettings& defaults);
  bool operator==(const GuestSettings&) const = default;
};

// The fields are the same wherever they appear: in requests, the launcher's answers, /init and state files.
void read_settings(JsonObject& object, GuestSettings& settings);
void write_settings(JsonWriter& json, const GuestSettings& settings);

}  // namespace envd::bridge
