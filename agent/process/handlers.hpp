// The process.Process service.
#pragma once

#include "agent/call.hpp"
#include "rpc/messages/process.hpp"

namespace envd::agent {

Task<Result<>> start_command(Call& call, msg::StartRequest request, Replies<msg::EventResponse> replies);
Task<Result<>> connect_to_command(Call& call, msg::ConnectRequest request, Replies<msg::EventResponse> replies);
Task<Result<msg::ListResponse>> list_commands(Call& call, Empty request);
Task<Result<Empty>> send_input(Call& call, msg::SendInputRequest request);
Task<Result<Empty>> stream_input(Call& call, Requests<msg::StreamInputRequest> requests);
Task<Result<Empty>> close_stdin(Call& call, msg::CloseStdinRequest request);
Task<Result<Empty>> send_signal(Call& call, msg::SendSignalRequest request);
Task<Result<Empty>> resize_terminal(Call& call, msg::UpdateRequest request);

// These continue a call after an upgrade of the agent.
Task<Result<>> resume_events(Call& call);
Task<Result<>> resume_input(Call& call);

// Drops the journal entries that the request acknowledges, and returns the oldest of the rest.
Task<Result<>> take_journal(Call& call);

}  // namespace envd::agent
