#pragma once

#include <memory>

#include "agent/call.hpp"
#include "code/run.hpp"

namespace envd::agent {

// Streams one JSON object per line until the run ends. If the client disconnects first, the run is interrupted.
Task<Result<>> stream_run(Call& call, std::shared_ptr<code::Run> run);
// Continues the stream after an upgrade of the agent.
Task<Result<>> resume_run(Call& call);

}  // namespace envd::agent
