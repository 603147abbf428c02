#include "agent/code/stream.hpp"

#include "base/json_writer.hpp"

namespace envd::agent {
namespace {

constexpr Duration keepalive_interval = 5s;

// ASCII only: some clients decode each network chunk alone.
JsonWriter begin_line(std::string& lines, std::string_view type) {
  JsonWriter json(lines, JsonWriter::Escape::non_ascii);
  json.begin_object().member("type", type);
  return json;
}

void add_event(std::string& lines, const code::RunEvent& event) {
  if (event.kind == code::RunEvent::Kind::message) {
    lines += event.text;
  } else {
    begin_line(lines, event.kind == code::RunEvent::Kind::out ? "stdout" : "stderr")
        .member("text", event.text)
        .member("timestamp", to_rfc3339(Timestamp::now()))
        .end_object();
  }
  lines += '\n';
}

void add_end(std::string& lines, const code::RunEnd& end) {
  if (const auto error = end.refusal ? code::RunError{"ExecutionAborted", end.refusal->message} : end.error) {
    begin_line(lines, "error")
        .member("name", error->name)
        .member("value", error->value)
        .member("traceback", fmt::format("{}: {}", error->name, error->value))
        .end_object();
    lines += '\n';
  }
  JsonWriter last = begin_line(lines, "end_of_execution");
  if (end.exit_code) last.member("exit_code", *end.exit_code);
  last.end_object();
  lines += '\n';
}

// A client that takes nothing would hold the context for ever, and vsock may never report that it is dead.
Task<Result<>> send(Call& call, std::string_view lines) {
  constexpr std::size_t slice = 256 << 10;
  const Duration patience = call.agent.options.limits.commands.output.dead_reader_time;
  for (std::size_t sent = 0; sent < lines.size(); sent += slice) {
    auto written = co_await within(patience, call.exchange.write(lines.substr(sent, slice)));
    if (!written) co_return fail(Code::aborted, "this stream took nothing for {} ms", to_millis(patience));
    CO_TRY(*written);
  }
  co_return {};
}

}  // namespace

Task<Result<>> stream_run(Call& call, std::shared_ptr<code::Run> run) {
  const struct Leaver {
    code::Run& left;
    const Stream& connection;
    ~Leaver() {
      left.abandon();
      // A parked one was cut by a pause, or this is a copy of the sandbox. Its client has not asked for a stop.
      if (!connection.is_parked()) left.interrupt();
    }
  } leaver{*run, call.exchange.stream()};

  http::Exchange& exchange = call.exchange;
  for (bool counted = false;;) {
    const bool has_news = co_await within(keepalive_interval, run->until_news());
    const std::optional<code::RunEnd> end = run->end();
    // The head waits until the interpreter has started, or as long as a client will bear, so that it can tell of
    // failure.
    if (exchange.status() == 0) {
      if (end && end->refusal) co_return *end->refusal;
      exchange.response_headers().set("Content-Type", "application/x-ndjson");
      exchange.begin(200);
    }

    std::string lines = has_news ? "" : "{\"type\":\"keepalive\"}\n";
    if (run->count() > 0 && !std::exchange(counted, true)) {
      begin_line(lines, "number_of_executions").member("execution_count", run->count()).end_object();
      lines += '\n';
    }
    for (const code::RunEvent& event : run->take()) add_event(lines, event);
    if (end) add_end(lines, *end);
    CO_TRY(co_await send(call, lines));
    if (end) break;
  }
  exchange.finish();
  co_return {};
}

}  // namespace envd::agent
