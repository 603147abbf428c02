#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fs/caller.hpp"

namespace envd::fs {

// Joins regular files, in order, into `destination`, as an upload would write it, and then removes them. A failure
// changes nothing. Returns the destination's absolute path.
Result<std::string> compose(const Caller& caller, const std::vector<std::string>& sources,
                            std::string_view destination);

}  // namespace envd::fs
