#pragma once

#include <memory>

#include "agent/call.hpp"
#include "code/run.hpp"

namespace envd::agent {

// Answers with one JSON object a line until the run ends. If its client leaves sooner, the run is interrupted.
Task<Result<>> stream_run(Call& call, std::shared_ptr<code::Run> run);
// After an upgrade of the agent.
Task<Result<>> resume_run(Call& call);

}  // namespace envd::agent
