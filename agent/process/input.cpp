#include "agent/process/convert.hpp"
#include "agent/process/handlers.hpp"

namespace envd::agent {
namespace {

Task<Result<>> write_input(process::Command& command, const std::optional<msg::ProcessInput>& input,
                           std::string_view request_id) {
  if (!input || (!input->in && !input->pty)) co_return fail(Code::unimplemented, "input must hold stdin or pty");
  const std::optional<std::string>& bytes = command.has_terminal() ? input->pty : input->in;
  if (!bytes && command.has_terminal()) {
    co_return fail(Code::internal, "process {} has a terminal, so its input is pty, not stdin", command.pid());
  }
  if (!bytes)
    co_return fail(Code::internal, "process {} has no terminal, so its input is stdin, not pty", command.pid());
  co_return co_await command.write_input(*bytes, request_id);
}

}  // namespace

Task<Result<Empty>> send_input(Call& call, msg::SendInputRequest request) {
  if (request.request_id.size() > 128) co_return fail(Code::invalid_argument, "requestId has at most 128 bytes");
  CO_TRY_LET(command, select(call, request.process));
  CO_TRY(co_await write_input(*command, request.input, request.request_id));
  co_return Empty();
}

Task<Result<Empty>> stream_input(Call& call, Requests<msg::StreamInputRequest> requests) {
  std::shared_ptr<process::Command> command;
  for (msg::StreamInputRequest request;;) {
    CO_TRY_LET(more, co_await requests.next(request));
    if (!more) co_return Empty();
    if (request.start) {
      CO_TRY_LET(selected, select(call, request.start->process));
      command = std::move(selected);
    } else if (request.data) {
      if (!command) co_return fail(Code::invalid_argument, "data came before start, which names the process");
      CO_TRY(co_await write_input(*command, request.data->input, ""));
    } else if (!request.keepalive) {
      co_return fail(Code::unimplemented, "a message must be start, data or keepalive");
    }
  }
}

Task<Result<Empty>> close_stdin(Call& call, msg::CloseStdinRequest request) {
  CO_TRY_LET(command, select(call, request.process));
  CO_TRY(command->close_stdin());
  co_return Empty();
}

}  // namespace envd::agent
