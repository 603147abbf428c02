// Performs the steps that the state machine names. It decides nothing.
#pragma once

#include "bridge/guest/agents.hpp"
#include "bridge/lifecycle/sandbox.hpp"
#include "bridge/lifecycle/state_machine.hpp"
#include "bridge/lifecycle/store.hpp"

namespace envd::bridge {

class Steps {
 public:
  Steps(Machines& machines, Agents& agents, Store& store, Duration guest_timeout)
      : machines_(machines), agents_(agents), store_(store), guest_timeout_(guest_timeout) {}

  // `agent_timeout` is the timeout for the agent to become ready. An exception is returned as an Error outcome.
  Task<Outcome> perform(const Sandbox& sandbox, Duration agent_timeout);
  // Gets the guest's status. If the launcher has no `status` verb, uses `resume`, but only for a running sandbox.
  Task<Result<GuestStatus>> inspect(const SandboxRecord& record);
  Result<std::shared_ptr<Guest>> guest_at(std::string_view address) const;

 private:
  Task<Result<Outcome>> attempt(const Sandbox& sandbox, Duration agent_timeout);
  Task<Result<Outcome>> initialize(const Sandbox& sandbox, Duration agent_timeout);
  Task<Result<Outcome>> freeze(const Sandbox& sandbox);
  Task<Result<Outcome>> pause(const Sandbox& sandbox);
  Task<std::optional<GuestStatus>> find_exit(std::string sandbox_id);

  Machines& machines_;
  Agents& agents_;
  Store& store_;
  Duration guest_timeout_;
};

}  // namespace envd::bridge
