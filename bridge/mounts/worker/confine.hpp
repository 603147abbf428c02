// Sandboxes a mount's worker before it reads any input from the guest. None of it can be undone.
#pragma once

#include "bridge/mounts/folder/entry.hpp"

namespace envd::mounts {

// Drops every capability. If running as root, also switches to the uid and gid of the folder's owner.
Result<> drop_privileges(const Entry* folder);
// Afterwards the process can open nothing outside `folder` (which may be null), and cannot create sockets or processes.
Result<> confine(const Entry* folder, bool read_only);

}  // namespace envd::mounts
