#pragma once

#include "cli/remote.hpp"

namespace envd::cli::mcp {

// Answers JSON-RPC on stdin and stdout, until stdin ends or a signal comes. Calls run side by side.
Task<Result<>> serve(Remote& remote);

}  // namespace envd::cli::mcp
