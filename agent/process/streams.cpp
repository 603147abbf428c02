// Start and Connect: a command's life as a stream of events.
#include "agent/dialects/seacloud.hpp"
#include "agent/process/convert.hpp"
#include "agent/process/handlers.hpp"

namespace envd::agent {
namespace {

using Events = Replies<msg::EventResponse>;

msg::EventResponse start_event(const Call& call, process::Command& command) {
  return {msg::ProcessEvent{.start = msg::StartEvent{.pid = static_cast<std::uint32_t>(command.pid()),
                                                     .output_bytes = static_cast<std::int64_t>(command.output().size()),
                                                     .terminal = command.has_terminal(),
                                                     .cmd_id = seacloud::command_id(call, command)}}};
}

msg::EventResponse data_event(const process::Piece& piece) {
  msg::DataEvent data{.offset = static_cast<std::int64_t>(piece.offset)};
  switch (piece.channel) {
    case process::Channel::out: data.out = piece.bytes; break;
    case process::Channel::err: data.err = piece.bytes; break;
    case process::Channel::terminal: data.pty = piece.bytes; break;
  }
  return {msg::ProcessEvent{.data = std::move(data)}};
}

msg::EventResponse gap_event(const process::Gap& gap) {
  return {msg::ProcessEvent{
      .gap = msg::GapEvent{static_cast<std::int64_t>(gap.offset), static_cast<std::int64_t>(gap.size)}}};
}

msg::EventResponse keepalive_event() { return {msg::ProcessEvent{.keepalive = Empty()}}; }

msg::EventResponse end_event(const process::Ending& ending) { return {msg::ProcessEvent{.end = to_message(ending)}}; }

// A piece that is still being sent when a parked connection ends is kept for whoever attaches next.
struct PieceInFlight {
  ~PieceInFlight() {
    if (offset && connection.is_parked()) reader.put_back(*offset);
  }

  const Stream& connection;
  process::OutputReader& reader;
  std::optional<std::uint64_t> offset;
};

// Sends `start`, then output until there is no more.
Task<Result<>> follow(Call& call, process::Command& command, process::OutputReader& reader, Events events) {
  const std::function<std::size_t()> backlog = [&call] { return call.exchange.backlog(); };
  events.queue(start_event(call, command));
  PieceInFlight in_flight{call.exchange.stream(), reader};
  for (bool idle = false; !reader.finished();) {
    const process::OutputLog::Next next = reader.take();
    Task<Result<>> sending;
    if (const auto* piece = std::get_if<process::Piece>(&next)) {
      in_flight.offset = piece->offset;
      sending = events.send(data_event(*piece));
    } else if (const auto* gap = std::get_if<process::Gap>(&next); gap && call.rpc->style().extensions) {
      sending = events.send(gap_event(*gap));
    } else {
      sending = idle ? events.send(keepalive_event()) : events.flush();
    }
    CO_TRY(co_await first_of(std::move(sending), reader.until_overdue(backlog)));
    in_flight.offset.reset();
    const bool has_news = co_await within(events.keepalive_interval(), reader.until_ready());
    idle = !has_news;
    co_await share_loop();
  }
  co_return {};
}

}  // namespace

Task<Result<>> start_command(Call& call, msg::StartRequest request, Events replies) {
  CO_TRY_LET(spec, to_spec(call, std::move(request)));
  CO_TRY_LET(command, call.agent.commands.start(std::move(spec)));
  process::OutputReader reader(command->output(), 0);
  CO_TRY(co_await command->until_started());
  CO_TRY(co_await follow(call, *command, reader, replies));
  // SDKs tell a timeout by this error with no `end` before it.
  if (command->ending()->timed_out && Clock::now() >= call.deadline) {
    co_return fail(Code::deadline_exceeded, "the call's deadline has passed");
  }
  replies.queue(end_event(*command->ending()));
  co_return {};
}

Task<Result<>> connect_to_command(Call& call, msg::ConnectRequest request, Events replies) {
  CO_TRY_LET(command, select(call, request.process, Among::running_or_ended));
  if (request.offset && (*request.offset < 0 || std::cmp_greater(*request.offset, command->output().size()))) {
    co_return fail(Code::out_of_range, "offset {} is not within the {} bytes that process {} has written",
                   *request.offset, command->output().size(), command->pid());
  }
  process::OutputReader reader(command->output(), request.offset);
  CO_TRY(co_await follow(call, *command, reader, replies));
  replies.queue(end_event(*command->ending()));
  co_return {};
}

}  // namespace envd::agent
