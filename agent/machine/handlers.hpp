// The REST routes about the sandbox as a whole.
#pragma once

#include "agent/call.hpp"

namespace envd::agent {

Task<Result<>> health(Call& call);
Task<Result<>> list_variables(Call& call);
Task<Result<>> capabilities(Call& call);
Task<Result<>> init(Call& call);

}  // namespace envd::agent
