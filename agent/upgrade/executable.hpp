// Receives the new binary for an upgrade.
#pragma once

#include "agent/call.hpp"

namespace envd::agent {

// Reads the request body into a sealed memfd. Fails unless it is a complete ELF executable for this CPU.
Task<Result<Fd>> receive_executable(http::Exchange& exchange);

}  // namespace envd::agent
