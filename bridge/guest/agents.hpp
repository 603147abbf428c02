// The calls that the bridge itself makes to agents, as their control plane.
#pragma once

#include <string>

#include "bridge/guest/guest.hpp"
#include "bridge/guest/settings.hpp"

namespace envd::bridge {

// The code of an error that an agent gave or caused with its answer. Asking again would not help.
inline constexpr Code refused_by_agent = Code::unknown;

struct Initialization {
  std::string token;
  std::string other_token;  // that the agent may hold now, if any
  GuestSettings settings;
};

class Agents {
 public:
  virtual ~Agents() = default;

  // Waits for the agent, then gives it the token, the settings, the time and fresh entropy, which also thaws its
  // workload. Gives the agent's version. It is safe to repeat, and to cancel.
  virtual Task<Result<std::string>> initialize(Guest& guest, Initialization request, Duration limit) = 0;
  // Stops the workload until the next `initialize`. An agent that does not look after its machine freezes nothing,
  // which is no error.
  virtual Task<Result<>> freeze(Guest& guest, std::string token, Duration limit) = 0;
  virtual Task<Result<>> probe(Guest& guest) = 0;
};

class HttpAgents final : public Agents {
 public:
  Task<Result<std::string>> initialize(Guest& guest, Initialization request, Duration limit) override;
  Task<Result<>> freeze(Guest& guest, std::string token, Duration limit) override;
  Task<Result<>> probe(Guest& guest) override { return guest.probe(); }
};

}  // namespace envd::bridge
