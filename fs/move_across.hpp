#pragma once

#include "fs/place.hpp"

namespace envd::fs {

// Moves what a rename cannot, because the two places are on different filesystems. A copy is made under a hidden name
// and renamed into place, and only then is the source removed. What changes meanwhile is not removed: that is
// `aborted`.
Result<> move_across(const Place& source, const Place& destination);

}  // namespace envd::fs
