#pragma once

#include <functional>

#include "fs/place.hpp"

namespace envd::fs {

// Gives an error for what must stay.
using RemovalCheck = std::function<Result<>(const Place&)>;

// Removes whatever is there, and all that is in it. Like rm, it removes all that it can, and reports the first failure.
// `check` is asked about all but directories.
Result<> remove_tree(const Place& place, const RemovalCheck& check = {});

}  // namespace envd::fs
