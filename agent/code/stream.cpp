#include "agent/code/stream.hpp"

#include "agent/resumable.hpp"
#include "base/json_writer.hpp"
#include "code/saved.hpp"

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

struct Progress {
  std::uint64_t run_id = 0;
  std::optional<code::SavedRun> ended_run;  // which no context holds any more
  bool has_sent_count = false;
  bool is_last = false;  // `lines` ends the response
  std::string lines;
  std::size_t sent = 0;
  void describe(Fields& f) {
    f.add(1, "run_id", run_id).add(2, "ended_run", ended_run).add(3, "has_sent_count", has_sent_count);
    f.add(4, "is_last", is_last).bytes(5, "lines", lines).add(6, "sent", sent);
  }
};

// Writes with a timeout: a client that stops reading would hold the context for ever, and vsock may never report a dead
// peer.
Task<Result<>> send(Call& call, Progress& progress) {
  constexpr std::size_t slice_size = 256 << 10;
  const Duration write_timeout = call.agent.options.limits.commands.output.dead_reader_time;
  do {
    const std::string_view slice = std::string_view(progress.lines).substr(progress.sent, slice_size);
    progress.sent += slice.size();
    auto written = co_await within(write_timeout, call.exchange.write(slice));
    if (!written) co_return fail(Code::aborted, "this stream took nothing for {} ms", to_millis(write_timeout));
    CO_TRY(*written);
  } while (progress.sent < progress.lines.size());
  std::string().swap(progress.lines);
  progress.sent = 0;
  co_return {};
}

Task<Result<>> follow(Call& call, std::shared_ptr<code::Run> run, Progress& progress) {
  const struct AbandonOnExit {
    code::Run& left;
    const Stream& connection;
    ~AbandonOnExit() {
      left.abandon();
      // If the connection is parked, the sandbox was paused or cloned. The client has not asked to stop the run.
      if (!connection.is_parked()) left.interrupt();
    }
  } abandon_on_exit{*run, call.exchange.stream()};
  const Resumable resumable(call, [&]() -> Result<Progress> {
    Progress saved = progress;
    if (run->end()) saved.ended_run = run->save();
    return saved;
  });

  http::Exchange& exchange = call.exchange;
  if (exchange.status() != 0) CO_TRY(co_await send(call, progress));
  while (!progress.is_last) {
    const bool has_news = co_await within(keepalive_interval, run->until_update());
    const std::optional<code::RunEnd> end = run->end();
    // The response head is delayed until the interpreter has started or a keep-alive is due, so that its status can
    // report a failure to start.
    if (exchange.status() == 0) {
      if (end && end->refusal) co_return *end->refusal;
      exchange.response_headers().set("Content-Type", "application/x-ndjson");
      exchange.begin(200);
    }

    std::string& lines = progress.lines;
    if (!has_news) lines = "{\"type\":\"keepalive\"}\n";
    if (run->count() > 0 && !std::exchange(progress.has_sent_count, true)) {
      begin_line(lines, "number_of_executions").member("execution_count", run->count()).end_object();
      lines += '\n';
    }
    for (const code::RunEvent& event : run->take()) add_event(lines, event);
    if (end) add_end(lines, *end);
    progress.is_last = end.has_value();
    CO_TRY(co_await send(call, progress));
  }
  exchange.finish();
  co_return {};
}

}  // namespace

Task<Result<>> stream_run(Call& call, std::shared_ptr<code::Run> run) {
  Progress progress{run->id()};
  co_return co_await follow(call, std::move(run), progress);
}

Task<Result<>> resume_run(Call& call) {
  CO_TRY_LET(progress, resumed_state<Progress>(call));
  const auto ended = std::exchange(progress.ended_run, std::nullopt);
  auto run = ended ? std::make_shared<code::Run>(*ended) : call.agent.upgrade.runs.at(progress.run_id);
  co_return co_await follow(call, std::move(run), progress);
}

}  // namespace envd::agent
