#pragma once

#include "fs/place.hpp"

namespace envd::fs {

// Removes whatever is there, and all that is in it. Like rm, it removes all that it can, and reports the first failure.
Result<> remove_tree(const Place& place);

}  // namespace envd::fs
