// Signals for sets of processes that the kernel has no call for. They are found in /proc.
#pragma once

#include <sys/types.h>

namespace envd::process {

bool session_has_members(pid_t session);
void signal_session(pid_t session, int signal);
// The session's members and all that descend from them. Without a cgroup, nothing links a process to the command
// once it has left the session and its parent has died.
void signal_session_and_descendants(pid_t session, int signal);

}  // namespace envd::process
