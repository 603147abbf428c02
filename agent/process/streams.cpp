// Start and Connect: a command's life as a stream of events.
#include "agent/dialects/seacloud.hpp"
#include "agent/process/convert.hpp"
#include "agent/process/handlers.hpp"
#include "agent/resumable.hpp"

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

// If a parked connection ends while a piece of output is being sent, puts the piece back for the next client.
struct PieceInFlight {
  ~PieceInFlight() {
    if (offset && connection.is_parked()) reader.put_back(*offset);
  }

  const Stream& connection;
  process::OutputReader& reader;
  std::optional<std::uint64_t> offset;
};

struct Following {
  std::uint64_t command = 0;
  std::uint64_t offset = 0;
  bool has_started_it = false;
  void describe(Fields& f) {
    f.add(1, "command", command).add(2, "offset", offset).add(3, "has_started_it", has_started_it);
  }
};

// Sends output until there is no more, and then `end`.
Task<Result<>> follow(Call& call, process::Command& command, process::OutputReader& reader, Events events,
                      bool has_started_it) {
  const Resumable resumable(
      call, [&] { return Result<Following>(Following{command.serial(), reader.offset(), has_started_it}); });
  const std::function<std::size_t()> backlog = [&call] { return call.exchange.backlog(); };
  PieceInFlight in_flight{call.exchange.stream(), reader};
  // After an upgrade, flush the rest of the last piece first. Otherwise each upgrade would add a piece to the backlog.
  for (bool idle = false, is_behind = call.exchange.resumed.has_value(); !reader.finished(); is_behind = false) {
    const process::OutputLog::Next next = is_behind ? process::OutputLog::Next() : reader.take();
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
  // SDKs recognise a timeout by this error with no `end` event before it.
  if (has_started_it && command.ending()->timed_out && Clock::now() >= call.deadline) {
    co_return fail(Code::deadline_exceeded, "the call's deadline has passed");
  }
  events.queue(end_event(*command.ending()));
  co_return {};
}

}  // namespace

Task<Result<>> start_command(Call& call, msg::StartRequest request, Events replies) {
  CO_TRY_LET(spec, to_spec(call, std::move(request)));
  CO_TRY_LET(command, call.agent.commands.start(std::move(spec)));
  process::OutputReader reader(command->output(), 0);
  CO_TRY(co_await command->until_started());
  replies.queue(start_event(call, *command));
  co_return co_await follow(call, *command, reader, replies, true);
}

Task<Result<>> connect_to_command(Call& call, msg::ConnectRequest request, Events replies) {
  CO_TRY_LET(command, select(call, request.process, Among::running_or_ended));
  if (request.offset && (*request.offset < 0 || std::cmp_greater(*request.offset, command->output().size()))) {
    co_return fail(Code::out_of_range, "offset {} is not within the {} bytes that process {} has written",
                   *request.offset, command->output().size(), command->pid());
  }
  process::OutputReader reader(command->output(), request.offset);
  replies.queue(start_event(call, *command));
  co_return co_await follow(call, *command, reader, replies, false);
}

Task<Result<>> resume_events(Call& call) {
  CO_TRY_LET(saved, resumed_state<Following>(call));
  const std::shared_ptr<process::Command> command = call.agent.upgrade.commands.at(saved.command);
  process::OutputReader reader(command->output(), saved.offset);
  const Events events(*call.rpc);
  co_return co_await follow(call, *command, reader, events, saved.has_started_it);
}

}  // namespace envd::agent
