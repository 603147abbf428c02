// The binary that is to take over.
#pragma once

#include "agent/call.hpp"

namespace envd::agent {

// Takes the request's body into a sealed file in memory. Fails unless it is a whole program for this CPU.
Task<Result<Fd>> receive_executable(http::Exchange& exchange);

}  // namespace envd::agent
