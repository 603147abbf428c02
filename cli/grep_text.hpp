#pragma once

#include <string>
#include <vector>

#include "rpc/messages/text.hpp"

namespace envd::cli {

// The results as grep prints them, without line ends: "path:7:match", "path-8-context", "--", "path:count" or "path".
std::vector<std::string> grep_lines(const msg::GrepRequest& request, const msg::GrepResponse& response,
                                    bool has_numbers);

}  // namespace envd::cli
