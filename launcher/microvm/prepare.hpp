// The steps that the launcher runs in a freshly booted guest before it is handed to the bridge.
#pragma once

#include <string>

#include "launcher/microvm/vmm.hpp"

namespace envd::launcher {

struct AgentAccess {
  std::string address;
  std::string token;
};

// Waits for the agent, runs the template's start command, and waits until its ready command succeeds.
Result<> prepare_guest(const Vmm& vmm, const AgentAccess& agent, const Template& description,
                       const std::string& egress_certificate);
// The workload stays frozen until the next /init has set the token, entropy and the time.
Result<> freeze_workload(const AgentAccess& agent);

}  // namespace envd::launcher
