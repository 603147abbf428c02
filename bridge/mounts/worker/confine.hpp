// What a mount's worker gives up before it reads a guest's first byte. None of it can be undone.
#pragma once

#include "bridge/mounts/folder/entry.hpp"

namespace envd::mounts {

// Drops every capability. Root also becomes the folder's owner.
Result<> drop_privileges(const Entry* folder);
// From here on it can open nothing outside the folder, if there is one, and can make no socket or process.
Result<> confine(const Entry* folder, bool read_only);

}  // namespace envd::mounts
