#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/time.hpp"

namespace envd::bridge {

using StringMap = std::map<std::string, std::string>;

// Callers see only the middle two. The others are saved so that a restart finishes killing what a crash left behind.
enum class State { starting, running, paused, ending };

// What the agent is told in /init. What is empty is not sent, and the agent keeps what it has.
struct GuestSettings {
  std::optional<StringMap> env_vars;
  std::string default_user;
  std::string default_workdir;
};

// As the launcher reports it; 0 is unknown.
struct MachineSize {
  std::int64_t cpu_count = 0;
  std::int64_t memory_mb = 0;
  std::int64_t disk_size_mb = 0;
};

// What the caller chose about reaching a sandbox and about its end. Times are seconds, and 0 is none.
struct Policy {
  bool public_traffic = false;
  std::string masked_host;  // the Host that guest ports see; ${PORT} expands
  std::int64_t idle_timeout = 0;
  bool auto_pause = false;
  bool auto_resume = false;
  std::int64_t paused_retention = 0;
};

// All that is known of a sandbox and outlives a restart.
struct SandboxRecord {
  std::string id;
  State state = State::starting;
  bool launched = false;  // by the launcher, which then also kills it
  std::string address;
  std::string access_token;
  std::string traffic_token;
  std::string envd_version;
  std::string template_id;
  std::string idempotency_key;
  StringMap metadata;
  GuestSettings settings;
  MachineSize size;
  Policy policy;
  Timestamp started_at;
  std::optional<Timestamp> end_at;
  std::optional<Timestamp> paused_at;
};

}  // namespace envd::bridge
