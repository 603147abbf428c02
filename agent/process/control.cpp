#include <csignal>

#include "agent/process/convert.hpp"
#include "agent/process/handlers.hpp"

namespace envd::agent {
namespace {

Result<process::Scope> to_scope(msg::SignalScope scope) {
  switch (scope) {
    case msg::SignalScope::unspecified:
    case msg::SignalScope::group: return process::Scope::group;
    case msg::SignalScope::process: return process::Scope::process;
    case msg::SignalScope::tree: return process::Scope::tree;
  }
  return fail(Code::invalid_argument, "there is no scope {}", static_cast<int>(scope));
}

msg::ProcessInfo to_info(const process::Command& command) {
  const process::Invocation& asked = command.invocation();
  return {.config = msg::ProcessConfig{asked.program, asked.args, asked.env, asked.cwd},
          .pid = static_cast<std::uint32_t>(command.pid()),
          .tag = command.tag(),
          .user = command.user_name(),
          .terminal = command.has_terminal(),
          .wall_micros = command.age() / 1us};
}

}  // namespace

Task<Result<msg::ListResponse>> list_commands(Call& call, Empty) {
  msg::ListResponse response;
  for (const auto& command : call.agent.commands.running()) response.processes.push_back(to_info(*command));
  co_return response;
}

Task<Result<Empty>> send_signal(Call& call, msg::SendSignalRequest request) {
  auto selected = select(call, request.process);
  if (!selected && request.scope == msg::SignalScope::tree) {
    auto ended = select(call, request.process, Among::running_or_ended);
    if (ended && (*ended)->has_survivors()) selected = std::move(ended);
  }
  CO_TRY_LET(command, std::move(selected));
  const int number = static_cast<int>(request.signal);
  if (number < 1 || number >= NSIG) {
    co_return fail(Code::unimplemented, "signal must be a name such as SIGNAL_SIGTERM, or from 1 to {}", NSIG - 1);
  }
  CO_TRY_LET(scope, to_scope(request.scope));
  CO_TRY(command->signal(number, scope));
  co_return Empty();
}

Task<Result<Empty>> resize_terminal(Call& call, msg::UpdateRequest request) {
  CO_TRY_LET(command, select(call, request.process));
  if (request.pty) CO_TRY(command->resize(to_size(*request.pty)));
  co_return Empty();
}

}  // namespace envd::agent
