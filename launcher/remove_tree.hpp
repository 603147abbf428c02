#pragma once

#include <string>

#include "base/result.hpp"

namespace envd::launcher {

// Removes a directory of this account's, however deep it is and whatever the modes in it. Follows no link and enters
// no mount. A path that does not exist is a success.
Result<> remove_tree(const std::string& path);

}  // namespace envd::launcher
