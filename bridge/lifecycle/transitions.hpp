// The moves that `decide` and `advance` are both made of.
#pragma once

#include "bridge/lifecycle/state_machine.hpp"

namespace envd::bridge::transitions {

// Performs the step now.
Transition act(SandboxRecord record, Step step);
// Leaves the step for `Recover`.
Transition retry_later(SandboxRecord record);
Transition settle(SandboxRecord record);
// The guest is ready, and callers may see it.
Transition start_running(SandboxRecord record, Timestamp now);
// From here on the sandbox is in no list, and its guest is killed.
Transition end(SandboxRecord record, EndReason reason, std::string message, Timestamp now);
// The same, when the launcher says that the guest has exited.
Transition lose_guest(const SandboxRecord& record, const GuestStatus& status, Timestamp now);

Transition saved(Transition transition);
Transition announcing(Transition transition, EventType type, EventData data = {});
Transition failing(Transition transition, Error error);

void start_timeout(SandboxRecord& record, Timeout timeout, Timestamp now);

}  // namespace envd::bridge::transitions
