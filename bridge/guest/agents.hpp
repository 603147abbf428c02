// The calls that the bridge itself makes to agents, as their control plane.
#pragma once

#include <optional>
#include <string>

#include "bridge/guest/egress_setup.hpp"
#include "bridge/guest/guest.hpp"
#include "bridge/guest/mount_setup.hpp"
#include "rpc/messages/launcher.hpp"

namespace envd::bridge {

// The error code for an agent's rejection or invalid response. Retrying would not help.
inline constexpr Code refused_by_agent = Code::unknown;

struct Initialization {
  std::string token;
  std::string other_token;  // a token that the agent may hold now, if any
  GuestSettings settings;
  bool must_enforce_rules = false;  // fail as `unimplemented` unless network rules can be enforced
  std::optional<bool> network_isolated;
  std::string hostname;
  std::optional<Mounts> mounts;  // nullopt if the guest has no mounts to add or remove
  bool must_mount = false;       // fail if the mounts cannot be set up
};

struct AgentReport {
  std::string envd_version;
  bool has_network_device = false;  // false if egress was not set up
};

// Extracts the error message from an agent's response, truncated and escaped for display.
std::string reason_in(const http::Response& answer);

class Agents {
 public:
  virtual ~Agents() = default;

  // Waits for the agent and attaches parked connections. Then gives it the token, the settings, the time and fresh
  // entropy, which also thaws its workload, turns on its egress and sets its mounts. It is safe to repeat, and to
  // cancel.
  virtual Task<Result<AgentReport>> initialize(Guest& guest, Initialization request, Duration limit) = 0;
  // Freezes the workload until the next `initialize`. An agent that runs without --guest freezes nothing, which is not
  // an error.
  virtual Task<Result<>> freeze(Guest& guest, std::string token, Duration limit) = 0;
  // Flushes the guest's root filesystem and freezes it until the next `initialize`.
  virtual Task<Result<>> freeze_filesystem(Guest& guest, std::string token) = 0;
  virtual Task<Result<>> check_listening(Guest& guest) = 0;
  virtual Task<Result<>> probe(Guest& guest) = 0;
};

class HttpAgents final : public Agents {
 public:
  // `egress` is null without --egress.
  HttpAgents(const GuestTrust* egress, Duration mount_timeout) : egress_(egress), mount_timeout_(mount_timeout) {}

  Task<Result<AgentReport>> initialize(Guest& guest, Initialization request, Duration limit) override;
  Task<Result<>> freeze(Guest& guest, std::string token, Duration limit) override;
  Task<Result<>> freeze_filesystem(Guest& guest, std::string token) override;
  Task<Result<>> check_listening(Guest& guest) override { return guest.check_listening(); }
  Task<Result<>> probe(Guest& guest) override { return guest.probe(); }

 private:
  Task<Result<bool>> start_egress(Guest& guest, const Initialization& request, std::string token);

  const GuestTrust* egress_;
  Duration mount_timeout_;
};

}  // namespace envd::bridge
