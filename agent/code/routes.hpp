// The routes of E2B's code interpreter. They are served beside the agent's own, and alone on the code port.
#pragma once

#include <span>

#include "agent/route.hpp"

namespace envd::agent {

std::span<const Route> code_routes();

}  // namespace envd::agent
