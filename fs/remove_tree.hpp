#pragma once

#include <functional>

#include "fs/place.hpp"

namespace envd::fs {

// Returns an error for an entry that must not be removed.
using RemovalCheck = std::function<Result<>(const Place&)>;

// Removes the entry recursively. Like rm, it removes all that it can, and reports the first failure. `check` is called
// for every entry except directories.
Result<> remove_tree(const Place& place, const RemovalCheck& check = {});

}  // namespace envd::fs
