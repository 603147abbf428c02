// The routes of E2B's code interpreter. They are served beside the agent's own, and alone on the code port.
#pragma once

#include <span>

#include "agent/route.hpp"
#include "code/context.hpp"

namespace envd::agent {

std::span<const Route> code_routes();

Result<code::ContextSpec> saved_context_spec(const Agent& agent, const code::SavedContext& saved);

}  // namespace envd::agent
