// What the launcher has a freshly booted guest do before anyone else sees it.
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
// The workload then stands still until the next /init has given it a token, entropy and the time.
Result<> freeze_workload(const AgentAccess& agent);

}  // namespace envd::launcher
