#include "cli/session/session.hpp"

#include <algorithm>
#include <csignal>

#include "base/signals.hpp"
#include "base/task_group.hpp"
#include "cli/running.hpp"
#include "cli/session/input.hpp"
#include "cli/session/terminal.hpp"
#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

using OnSignal = SessionOptions::OnSignal;
using Exit = Task<Result<int>>;

// Leaves out signals that were ignored when we started, as under nohup or a shell's "&".
std::vector<int> signals_to_catch() {
  std::vector<int> numbers{SIGWINCH, SIGCONT, SIGTSTP, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
  std::erase_if(numbers, [](int number) {
    struct sigaction action{};
    return ::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
  });
  return numbers;
}

class Session {
 public:
  Session(Invocation& invocation, Subject subject, SessionOptions options)
      : invocation_(invocation),
        remote_(invocation.remote),
        options_(std::move(options)),
        is_ours_(std::holds_alternative<msg::StartRequest>(subject)),
        events_(remote_, std::move(subject), options_.reconnect),
        input_(remote_, events_, options_.reconnect) {}

  Exit run() {
    Result<int> code = co_await first_of(follow_output(), first_of(forward_input(), handle_signals()));
    if (has_terminal_) co_await within(1s, until_written());
    terminal_.restore();
    if (!exit_message_.empty()) say(exit_message_);
    if (hung_up_by_ != 0) co_return exit_by_signal(hung_up_by_);  // even if the command's end came first
    co_return code;
  }

 private:
  Exit follow_output() {
    while (true) {
      auto event = co_await events_.next();
      if (!event) co_return explain(event.error());
      if (event->end) co_return exit_code(*event->end);
      if (event->start) begin(*event->start);
      if (event->gap) report_gap(event->gap->bytes);
      if (event->data) {
        const Result<> shown = co_await show(std::move(*event->data));
        if (!shown) co_return co_await give_up_output(shown.error());
      }
      if (options_.stops_after_replay && events_.offset() >= replay_end_) co_return 0;
    }
  }

  void begin(const msg::StartEvent& start) {
    has_terminal_ = start.terminal;
    replay_end_ = is_ours_ ? 0 : start.output_bytes;
    if (!has_terminal_) return;
    terminal_.take(options_.sends_input);
    if (!options_.only_watches) background_.spawn(follow_size());
  }

  Task<Result<>> show(msg::DataEvent data) {
    writing_since_ = Clock::now();
    if (data.pty) {
      const std::int64_t offset = events_.offset() - std::ssize(*data.pty);
      data.out = terminal_.filter(*data.pty, std::max<std::int64_t>(replay_end_ - offset, 0));
    }
    if (data.out) CO_TRY(co_await write_to(STDOUT_FILENO, std::move(*data.out)));
    if (data.err) CO_TRY(co_await write_to(STDERR_FILENO, std::move(*data.err)));
    writing_since_ = TimePoint::max();
    co_return {};
  }

  // After a failed write of output, sends the command the signal that a closed pipe or terminal would have caused.
  Exit give_up_output(Error cause) {
    if (is_ours_ && options_.on_signal != OnSignal::leave) co_await send_signal(has_terminal_ ? SIGHUP : SIGPIPE);
    if (cause.os_error == EPIPE) co_return exit_by_signal(SIGPIPE);
    invocation_.advice = "Send the output elsewhere, and run it again.";
    co_return cause.with_context("output was lost");
  }

  void report_gap(std::int64_t bytes) {
    if (events_.offset() <= replay_end_) {
      if (!terminal_.is_raw()) say(fmt::format("the first {} bytes of output are no longer held", bytes));
      return;
    }
    lost_bytes_ += bytes;
  }

  Result<int> exit_code(const msg::EndEvent& end) {
    const int code = end.exited ? end.exit_code.value_or(0) & 0xFF : exit_by_signal(end.signal & 0x7F);
    if (lost_bytes_ > 0) {
      invocation_.advice = "The agent holds only the newest output. Have the command write to a file, and pull that.";
      return fail(Code::data_loss, "{} bytes of output were lost; the command's own exit code was {}", lost_bytes_,
                  code);
    }
    if (options_.only_watches) return 0;
    if (end.oom_killed && code != 0) exit_message_ = "the command ran out of memory; allow it more with --memory";
    return end.timed_out ? exit_timed_out : code;
  }

  Error explain(const Error& error) {
    if (events_.pid() == 0) return error;
    if (is_link_failure(error))
      invocation_.advice = "The command may still be running. Return with: " + reattach_command();
    if (error.code != Code::not_found) return error;
    invocation_.advice = "The agent may have been restarted. Check what the command did before running it again.";
    return error.with_context("the rest of the output and the exit code were lost");
  }

  std::string reattach_command() const {
    return options_.reattach_command.empty() ? fmt::format("envd attach {}", events_.pid()) : options_.reattach_command;
  }

  Exit forward_input() {
    if (!options_.sends_input) co_await forever();
    co_await events_.until_connected();
    std::optional<DetachKey> key;
    if (terminal_.is_raw()) key = options_.detach_key;
    const Result<> outcome = co_await input_.run(has_terminal_, key);
    if (outcome) {
      exit_message_ = "detached; return with: " + reattach_command();
      co_return 0;
    }
    // Leave the command's stdin open, or it would take truncated input for complete.
    invocation_.advice =
        fmt::format("The command may be waiting for the rest. End it with: envd kill {}", events_.pid());
    co_return outcome.error();
  }

  Exit handle_signals() {
    Signals signals(signals_to_catch());
    while (true) {
      const auto number = co_await unless(until_stuck(), signals.next());
      if (!number) co_return exit_by_signal(last_forwarded_);
      if (*number == SIGTSTP) terminal_.suspend();
      if (*number == SIGTSTP || *number == SIGCONT || *number == SIGWINCH) {
        resized_.notify();
        continue;
      }
      if (options_.on_signal == OnSignal::hang_up) {
        hung_up_by_ = *number;
        co_await send_signal(SIGHUP);
      }
      if (options_.on_signal != OnSignal::forward || (has_terminal_ && !is_ours_)) co_return exit_by_signal(*number);
      const bool was_sent = co_await send_signal(*number);
      if (!was_sent) {
        invocation_.advice = "The command may still be running: see 'envd ps'.";
        co_return fail(Code::canceled, "could not pass {} on: the agent does not answer", signal_name(*number));
      }
      last_forwarded_ = *number;
    }
  }

  // Completes if a forwarded signal has ended the command while we are blocked writing output that nobody reads.
  Task<> until_stuck() {
    if (last_forwarded_ == 0) co_await forever();
    while (true) {
      co_await sleep_for(1s);
      if (writing_since_ > Clock::now() - 1s) continue;
      const auto running = co_await list_running(remote_);
      const auto is_it = [this](const msg::ProcessInfo& process) { return process.pid == events_.pid(); };
      if (!running || std::none_of(running->begin(), running->end(), is_it)) co_return;
    }
  }

  // The user is waiting for us to exit, so the timeout is short when the link is down.
  Task<bool> send_signal(int number) {
    const Duration limit = events_.is_connected() ? 10s : 3s;
    co_return co_await within(limit, send_signal_with_retries(number));
  }

  Task<> send_signal_with_retries(int number) {
    while (true) {
      co_await events_.until_connected();
      const msg::SendSignalRequest request{.process = selector(), .signal = static_cast<msg::Signal>(number)};
      const Empty response;
      const Result<> sent = co_await remote_.call("/process.Process/SendSignal", request, response);
      if (sent || !is_link_failure(sent.error())) co_return;
      co_await sleep_for(50ms);
    }
  }

  Task<> follow_size() {
    std::optional<msg::Size> sent_size = is_ours_ ? std::optional<msg::Size>(msg::Size()) : std::nullopt;
    while (true) {
      co_await events_.until_connected();
      const auto size = terminal_size();
      if (!size) co_return;
      if (sent_size && sent_size->cols == size->cols && sent_size->rows == size->rows) {
        co_await resized_.wait();
        continue;
      }
      // A program that was running before we attached redraws its screen only if the size changes.
      if (!sent_size) co_await resize(size->cols, size->rows + 1);
      const bool is_done = co_await resize(size->cols, size->rows);
      if (is_done) sent_size = size;
    }
  }

  // Returns false if the call should be retried.
  Task<bool> resize(std::uint32_t cols, std::uint32_t rows) {
    const msg::UpdateRequest request{selector(), msg::Pty{msg::Size{cols, rows}}};
    const Empty response;
    const auto sent =
        co_await unless(events_.until_dropped(), remote_.call("/process.Process/Update", request, response));
    co_await sleep_for(30ms);  // limits the rate of updates while a window is being dragged
    co_return sent && (*sent || !is_link_failure(sent->error()));
  }

  msg::ProcessSelector selector() const { return {.pid = events_.pid()}; }
  void say(std::string_view text) const { note(fmt::format("envd {}: {}", invocation_.name, text)); }

  Invocation& invocation_;
  Remote& remote_;
  SessionOptions options_;
  bool is_ours_;  // we started the command
  EventStream events_;
  InputPump input_;
  Terminal terminal_;

  bool has_terminal_ = false;
  std::int64_t replay_end_ = 0;
  std::int64_t lost_bytes_ = 0;
  TimePoint writing_since_ = TimePoint::max();
  int last_forwarded_ = 0;
  int hung_up_by_ = 0;
  std::string exit_message_;
  Event resized_;
  TaskGroup background_;
};

}  // namespace

Task<Result<int>> run_session(Invocation& invocation, Subject subject, SessionOptions options) {
  Session session(invocation, std::move(subject), std::move(options));
  co_return co_await session.run();
}

}  // namespace envd::cli
