// The building blocks of transitions, shared by `decide` and `advance`.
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
// Removes the sandbox from lists, and kills its guest.
Transition end(SandboxRecord record, EndReason reason, std::string message, Timestamp now);
// Like `end`, for a guest that the launcher reports as exited.
Transition lose_guest(const SandboxRecord& record, const GuestStatus& status, Timestamp now);

Transition saved(Transition transition);
Transition announcing(Transition transition, EventType type, EventData data = {});
Transition failing(Transition transition, Error error);

void start_timeout(SandboxRecord& record, Timeout timeout, Timestamp now);

}  // namespace envd::bridge::transitions
