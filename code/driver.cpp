#include "code/driver.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/memory_file.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::code {
namespace {

constexpr Duration start_limit = 60s;
constexpr std::size_t largest_message = 32 << 20;
// How long a partial line is held, waiting for its newline.
constexpr Duration partial_line_timeout = 50ms;
// The wait after each SIGINT. The signal is repeated since a child may have consumed it, or it may have arrived just
// before a blocking syscall.
constexpr std::array<Duration, 3> interrupt_waits{1s, 2s, 2s};
constexpr std::string_view lost_state = "Its state is lost, and the next run starts a new one.";

bool is_json_line(std::string_view line) {
  return line.starts_with('{') && line.ends_with('}') &&
         std::ranges::all_of(line, [](char c) { return c >= ' ' && c <= '~'; });
}

std::string all_output(process::Command& command) {
  constexpr std::size_t enough = 2000;
  process::OutputReader reader(command.output(), 0);
  std::string text;
  for (auto next = reader.take(); next.index() != 0 && text.size() < enough; next = reader.take()) {
    if (const auto* piece = std::get_if<process::Piece>(&next)) text += piece->bytes.substr(0, enough);
  }
  return to_valid_utf8(trim(text));
}

}  // namespace

// Moves the interpreter's output, from now on, into a run.
class Driver::Forwarder {
 public:
  Forwarder(process::Command& command, Run& run, const std::optional<CellProgress>& adopted)
      : command_(command), run_(run), reader_(command.output(), adopted ? adopted->offset : skip(command)) {
    if (!adopted) return;
    out_.set_held(adopted->held_out);
    err_.set_held(adopted->held_err);
    release_at_ = Clock::now() + partial_line_timeout;
  }

  CellProgress save() const { return {reader_.offset(), out_.held(), err_.held()}; }

  // Never ends.
  Task<> follow() {
    while (!reader_.finished()) {
      co_await run_.until_room();
      const bool woke_for_more = co_await unless(sleep_until(release_at_), reader_.until_ready());
      if (woke_for_more) take_piece();
      if (Clock::now() >= release_at_) release(&LineJoiner::take_text);
      co_await share_loop();
    }
    co_await forever();
  }

  // Forwards all output written so far, ignoring the run's backpressure.
  void catch_up(std::string (LineJoiner::*take)()) {
    command_.read_pending_output();
    while (take_piece()) {
    }
    release(take);
  }

 private:
  // Skips what background work wrote between runs, which belongs to no run.
  static std::uint64_t skip(process::Command& command) {
    command.read_pending_output();
    return command.output().size();
  }

  bool take_piece() {
    const auto next = reader_.take();
    const auto* piece = std::get_if<process::Piece>(&next);
    if (!piece) return false;
    const bool is_out = piece->channel == process::Channel::out;
    std::string ready = (is_out ? out_ : err_).add(piece->bytes);
    const bool other_waits = (is_out ? err_ : out_).holds_text();
    if (!ready.empty() && !other_waits) release_at_ = TimePoint::max();
    if (out_.holds_text() || err_.holds_text())
      release_at_ = std::min(release_at_, Clock::now() + partial_line_timeout);
    run_.add(is_out ? RunEvent::Kind::out : RunEvent::Kind::err, std::move(ready));
    return true;
  }

  void release(std::string (LineJoiner::*take)()) {
    run_.add(RunEvent::Kind::out, (out_.*take)());
    run_.add(RunEvent::Kind::err, (err_.*take)());
    release_at_ = TimePoint::max();
  }

  process::Command& command_;
  Run& run_;
  process::OutputReader reader_;
  LineJoiner out_;
  LineJoiner err_;
  TimePoint release_at_ = TimePoint::max();
};

Result<std::shared_ptr<Driver>> Driver::launch(process::Supervisor& supervisor, const Language& language,
                                               process::CommandSpec spec) {
  TRY_LET(ends, socket_pair(SOCK_STREAM));
  Fd ours = std::move(ends[0]);
  spec.extra_fds.push_back(std::move(ends[1]));
  TRY_LET(source, memory_file(language.driver));
  spec.extra_fds.push_back(std::move(source));
  spec.invocation.program = language.command.front();
  spec.invocation.args.assign(language.command.begin() + 1, language.command.end());
  TRY_LET(command, supervisor.start(std::move(spec)));
  return std::make_shared<Driver>(language, std::move(command), std::move(ours));
}

Driver::Driver(Language language, std::shared_ptr<process::Command> command, Fd channel)
    : language_(std::move(language)), command_(std::move(command)), channel_(std::move(channel)) {
  watching_.spawn(close_channel_at_end());
}

Driver::Driver(const Language& language, std::shared_ptr<process::Command> command, const SavedDriver& saved)
    : Driver(language, std::move(command), handover::take(saved.channel)) {
  received_ = saved.received;
  is_ready_ = true;
  stop_reason_ = saved.stop_reason;
  adopted_cell_ = saved.progress;
}

Result<SavedDriver> Driver::save() const {
  if (!is_ready_ || is_dropping_message_)
    return handover::busy("an interpreter is starting, or sends too large a result");
  SavedDriver saved{command_->serial(), handover::keep(channel_.fd()), received_, stop_reason_};
  if (forwarder_) saved.progress = forwarder_->save();
  return saved;
}

Driver::~Driver() { command_->kill(); }

void Driver::stop(RunError reason) {
  if (!stop_reason_ && !command_->ending()) stop_reason_ = std::move(reason);
  command_->kill();
}

Task<> Driver::until_ended() {
  const auto started = co_await command_->until_started();
  if (!started) co_return;
  co_await command_->until_ended();
}

// Forces EOF when the interpreter ends, since a forked child may keep the other end open. Data already sent can still
// be read.
Task<> Driver::close_channel_at_end() {
  co_await until_ended();
  ::shutdown(channel_.fd(), SHUT_RDWR);
}

Task<std::optional<std::string>> Driver::next_message() {
  static std::array<char, 64 << 10> buffer;  // shared: copied out before any other task can run
  Charge charge;
  std::string dropped;  // why the message was dropped
  for (std::size_t searched = 0;;) {
    if (const std::size_t end = received_.find('\n', searched); end != std::string::npos) {
      std::string line = std::exchange(received_, received_.substr(end + 1));
      line.resize(end);
      is_dropping_message_ = false;
      if (dropped.empty()) co_return line;
      co_return fmt::format(R"({{"type":"error","name":"ResultTooLarge","value":"{0}","traceback":"{0}"}})", dropped);
    }
    if (received_.size() > largest_message) {
      dropped = fmt::format("a result of more than {} MiB was dropped", largest_message >> 20);
    } else if (const auto fits = charge.resize(received_.size(), "it"); !fits) {
      dropped = "a result was dropped: " + fits.error().message;
    }
    is_dropping_message_ = !dropped.empty();
    if (is_dropping_message_) std::string().swap(received_);
    searched = received_.size();
    const Transfer got = channel_.try_read(buffer);
    received_.append(buffer.data(), got.bytes);
    if (got.would_block()) {
      co_await channel_.readable();
    } else if (got.bytes == 0) {
      co_return std::nullopt;
    }
    co_await share_loop();
  }
}

Task<Result<>> Driver::until_ready() {
  CO_TRY(co_await command_->until_started());
  const auto first_message = co_await within(start_limit, next_message());
  is_ready_ = first_message && *first_message == "ready";
  if (is_ready_) co_return {};

  const std::string& program = language_.command.front();
  const bool is_kernel = language_.kind == Language::Kind::jupyter_kernel;
  const auto unavailable = [&](std::string_view advice) {
    // An unknown language is tried as a Jupyter kernel, so a missing kernel is the client's error.
    if (!is_kernel) return fail(Code::internal, "{} code cannot run in this image: {}", language_.name, advice);
    return fail(Code::invalid_argument, "'{}' is not python, javascript, typescript or bash, and no kernel runs it: {}",
                language_.name, advice);
  };
  if (const auto [word, advice] = cut(first_message && *first_message ? **first_message : std::string_view(), ' ');
      word == "unavailable") {
    command_->kill();
    co_await command_->until_ended();
    co_return unavailable(printable(advice.substr(0, 1000)));
  }
  if (!first_message) stop({"", fmt::format("it was not ready after {} ms", to_millis(start_limit))});
  if (first_message && *first_message) stop({"", "it does not speak the driver's protocol"});
  const process::Ending ending = co_await command_->until_ended();
  if (!stop_reason_ && ending.exit_code == 127) {
    if (is_kernel) co_return unavailable("install python3, jupyter_client and a Jupyter kernel for it");
    co_return fail(Code::internal, "{} code needs '{}', which is not installed or not on PATH: {}", language_.name,
                   program, all_output(*command_));
  }
  std::string cause = ending.oom_killed ? "it ran out of memory" : ending.status();
  if (stop_reason_) cause = stop_reason_->value;
  const std::string output = all_output(*command_);
  co_return fail(Code::internal, "'{}' failed to start ({}){}{}", program, cause, output.empty() ? "" : ": ", output);
}

Task<> Driver::exchange_messages(std::string request, Run& run, Forwarder& output, Outcome& outcome) {
  std::ignore = co_await channel_.write(request);  // a failure also shows when reading
  std::string().swap(request);
  for (;;) {
    co_await run.until_room();
    auto message = co_await next_message();
    if (!message) break;
    if (*message == "began") {
      outcome.began = true;
      forwarder_ = &output;
      began_.notify();
    } else if (is_json_line(*message)) {
      output.catch_up(&LineJoiner::take_text);
      if (outcome.began) run.add(RunEvent::Kind::message, std::move(*message));
    } else {
      if (message->starts_with("done ")) outcome.exit_code = parse_integer<int>(message->substr(5));
      if (outcome.exit_code) co_return;
      stop({"ExecutionAborted",
            fmt::format("The code wrote to the interpreter's channel to the agent. {}", lost_state)});
      break;
    }
  }
  co_await command_->until_ended();
}

// Never ends.
Task<> Driver::enforce_interrupt(Run& run, const Outcome& outcome) {
  co_await run.until_interrupted();
  const TimePoint asked = Clock::now();
  for (const Duration wait : interrupt_waits) {
    if (!outcome.began) co_await within(wait, began_.next());
    if (!outcome.began) continue;
    std::ignore = channel_.try_write(std::array{language_.interrupt_notice});
    if (language_.signal_delay > 0s) co_await sleep_for(language_.signal_delay);
    std::ignore = command_->signal(SIGINT, process::Scope::group);
    co_await sleep_for(wait);
  }
  stop({"ExecutionAborted", fmt::format("The code ignored an interrupt for {} s, so the {} interpreter was killed. {}",
                                        to_millis(Clock::now() - asked) / 1000, language_.name, lost_state)});
  co_await forever();
}

Task<Driver::Outcome> Driver::execute(std::string request, Run& run) {
  Outcome outcome{.began = has_adopted_cell()};
  Forwarder output(*command_, run, std::exchange(adopted_cell_, std::nullopt));
  if (outcome.began) forwarder_ = &output;
  co_await first_of(exchange_messages(std::move(request), run, output, outcome),
                    both(output.follow(), enforce_interrupt(run, outcome)));
  forwarder_ = nullptr;
  output.catch_up(&LineJoiner::take_all);
  co_return outcome;
}

RunError Driver::cause_of_end() const {
  if (stop_reason_) return *stop_reason_;
  const process::Ending& ending = *command_->ending();
  if (ending.oom_killed && ending.signal == SIGKILL) {
    return {"OutOfMemory",
            fmt::format("The {} interpreter ran out of memory and was killed. {}", language_.name, lost_state)};
  }
  // Without cgroups an OOM kill cannot be told from any other SIGKILL.
  const std::string_view guess = ending.signal == SIGKILL ? ", perhaps for lack of memory" : "";
  return {"UnexpectedEndOfExecution",
          fmt::format("The {} interpreter ended ({}{}). {}", language_.name, ending.status(), guess, lost_state)};
}

std::optional<int> Driver::own_exit_code() const {
  const process::Ending& ending = *command_->ending();
  return ending.signal == 0 ? std::optional(ending.exit_code) : std::nullopt;
}

}  // namespace envd::code
