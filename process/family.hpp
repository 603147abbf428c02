// Signals sets of processes that no system call can address, by finding them in /proc.
#pragma once

#include <sys/types.h>

namespace envd::process {

bool session_has_members(pid_t session);
void signal_session(pid_t session, int signal);
// The session's members and all that descend from them. Without a cgroup, nothing links a process to the command
// once it has left the session and its parent has died.
void signal_session_and_descendants(pid_t session, int signal);

}  // namespace envd::process
