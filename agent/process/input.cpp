#include "agent/process/convert.hpp"
#include "agent/process/handlers.hpp"
#include "agent/resumable.hpp"
#include "base/counted.hpp"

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

struct SavedInput {
  std::uint64_t command = 0;  // its serial, or 0 before `start`
  void describe(Fields& f) { f.add(1, "command", command); }
};

Task<Result<Empty>> take_input(Call& call, Requests<msg::StreamInputRequest> requests,
                               std::shared_ptr<process::Command> command) {
  std::size_t writes = 0;
  const Resumable resumable(call, [&]() -> Result<SavedInput> {
    if (writes > 0 || !call.rpc->is_between_messages()) return handover::busy("a command's input is being written");
    return SavedInput{command ? command->serial() : 0};
  });
  for (msg::StreamInputRequest request;;) {
    CO_TRY_LET(more, co_await requests.next(request));
    if (!more) co_return Empty();
    if (request.start) {
      CO_TRY_LET(selected, select(call, request.start->process));
      command = std::move(selected);
    } else if (request.data) {
      if (!command) co_return fail(Code::invalid_argument, "data came before start, which names the process");
      const Counted writing(writes);
      CO_TRY(co_await write_input(*command, request.data->input, ""));
    } else if (!request.keepalive) {
      co_return fail(Code::unimplemented, "a message must be start, data or keepalive");
    }
  }
}

}  // namespace

Task<Result<Empty>> send_input(Call& call, msg::SendInputRequest request) {
  if (request.request_id.size() > 128) co_return fail(Code::invalid_argument, "requestId has at most 128 bytes");
  CO_TRY_LET(command, select(call, request.process));
  CO_TRY(co_await write_input(*command, request.input, request.request_id));
  co_return Empty();
}

Task<Result<Empty>> stream_input(Call& call, Requests<msg::StreamInputRequest> requests) {
  return take_input(call, requests, nullptr);
}

Task<Result<>> resume_input(Call& call) {
  CO_TRY_LET(saved, resumed_state<SavedInput>(call));
  auto command = saved.command == 0 ? nullptr : call.agent.upgrade.commands.at(saved.command);
  const Requests<msg::StreamInputRequest> requests(*call.rpc);
  CO_TRY_LET(response, co_await take_input(call, requests, std::move(command)));
  call.rpc->queue(response);
  co_return {};
}

Task<Result<Empty>> close_stdin(Call& call, msg::CloseStdinRequest request) {
  CO_TRY_LET(command, select(call, request.process));
  CO_TRY(command->close_stdin());
  co_return Empty();
}

}  // namespace envd::agent
