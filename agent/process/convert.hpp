// Conversions between the messages of the Process service and the process layer.
#pragma once

#include <memory>
#include <optional>

#include "agent/call.hpp"
#include "rpc/messages/process.hpp"

namespace envd::agent {

// A spec with the user's environment and the directory resolved, to which the caller adds the rest.
Result<process::CommandSpec> spec_for(const Sandbox& sandbox, User user, process::Invocation invocation);
Result<process::CommandSpec> to_spec(const Call& call, msg::StartRequest request);
pty::Size to_size(const msg::Pty& pty);
msg::EndEvent to_message(const process::Ending& ending);

enum class Among { running, running_or_ended };
Result<std::shared_ptr<process::Command>> select(const Call& call, const std::optional<msg::ProcessSelector>& selector,
                                                 Among among = Among::running);

}  // namespace envd::agent
