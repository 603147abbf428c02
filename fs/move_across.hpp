#pragma once

#include "fs/place.hpp"

namespace envd::fs {

// Moves between filesystems, where rename fails. A copy is made under a hidden name and renamed into place, and only
// then is the source removed. Files that change meanwhile are not removed, and the move fails with `aborted`.
Result<> move_across(const Place& source, const Place& destination);

}  // namespace envd::fs
