// `bash` and `run_code`.
#include <algorithm>
#include <array>
#include <csignal>

#include "base/secret.hpp"
#include "cli/code_run.hpp"
#include "cli/mcp/tool.hpp"
#include "cli/session/event_stream.hpp"

namespace envd::cli::mcp {
namespace {

constexpr std::uint32_t usual_timeout_ms = 120'000;
constexpr std::uint32_t longest_timeout_ms = 600'000;
constexpr Duration reconnect_timeout = 30s;
// Output beyond this is saved in the sandbox, where a model can search it.
constexpr std::size_t largest_output = 64 << 10;
constexpr std::size_t room_for_text_beside_images = 8 << 10;

Result<std::uint32_t> timeout_ms(std::uint32_t asked) {
  if (asked <= longest_timeout_ms) return asked == 0 ? usual_timeout_ms : asked;
  return fail(Code::invalid_argument, "timeout may be at most {} ms; for longer work, use bash with run_in_background",
              longest_timeout_ms);
}

std::string new_output_path() { return fmt::format("/tmp/envd-output-{}.txt", random_id(10)); }

Task<std::string> text_of(Call& call, const Output& output, std::size_t room) {
  if (output.fits(room)) co_return output.held().empty() ? "(no output)" : output.held();
  const std::string path = new_output_path();
  std::string whole = output.held();
  std::ranges::replace(whole, '\0', '\n');  // or read and grep would take it for binary
  const auto saved = co_await call.write_file(path, whole);
  const std::string_view part = output.is_all_held() ? "The whole output is" : "Its first 16 MiB are";
  std::string advice = fmt::format("{} in {}: use read or grep on it.", part, path);
  if (!saved) advice = "To see it all, run this again with its output sent to a file.";
  co_return output.abridged(room, advice);
}

// Kills a command and all its descendants on destruction, unless `let_go` was called.
class OwnedCommand {
 public:
  OwnedCommand(Call& call, msg::StartRequest request)
      : call_(call), state_(std::make_shared<State>(call.remote, std::move(request))) {
    // Started in a separate task: if the handler is cancelled meanwhile, we still need the pid to kill it.
    call.clean_ups.spawn(start(state_));
  }
  OwnedCommand(const OwnedCommand&) = delete;
  OwnedCommand& operator=(const OwnedCommand&) = delete;
  ~OwnedCommand() {
    if (!is_let_go_) call_.clean_ups.spawn(kill(call_.remote, state_));
  }

  Task<Result<>> until_started() { return until_started(state_); }
  EventStream& events() { return state_->events; }
  void let_go() { is_let_go_ = true; }

 private:
  struct State {
    State(Remote& remote, msg::StartRequest request) : events(remote, std::move(request), reconnect_timeout) {}
    EventStream events;
    std::optional<Result<>> started;
    Event changed;
  };

  static Task<> start(std::shared_ptr<State> state) {
    const auto first = co_await state->events.next();
    state->started = first ? Result<>() : first.error();
    state->changed.notify();
  }

  static Task<Result<>> until_started(std::shared_ptr<State> state) {
    while (!state->started) co_await state->changed.wait();
    co_return *state->started;
  }

  static Task<> kill(Remote& remote, std::shared_ptr<State> state) {
    const auto started = co_await until_started(state);
    if (!started) co_return;
    const msg::SendSignalRequest request{msg::ProcessSelector{.pid = state->events.pid()}, msg::Signal{SIGKILL},
                                         msg::SignalScope::tree};
    const Empty response;
    std::ignore = co_await remote.call("/process.Process/SendSignal", request, response);
  }

  Call& call_;
  std::shared_ptr<State> state_;
  bool is_let_go_ = false;
};

struct BashArguments {
  std::optional<std::string> command;
  std::uint32_t timeout = 0;
  bool run_in_background = false;
  std::string description;  // which Claude's models send, for people to read
  void describe(Fields& f) {
    f.add(1, "command", command).add(2, "timeout", timeout).add(3, "run_in_background", run_in_background);
    f.add(4, "description", description);
  }
};

msg::StartRequest shell_request(std::vector<std::string> script, std::uint32_t timeout) {
  script.insert(script.begin(), {"-l", "-c"});
  return {.process = msg::ProcessConfig{"/bin/bash", std::move(script)}, .has_stdin = false, .timeout_ms = timeout};
}

Task<Result<Answer>> bash_in_background(Call& call, const BashArguments& arguments) {
  // Output goes through a pipe, since a command that opens /dev/stderr would truncate a file. SIGTERM ends only the
  // command itself, not the wrapper.
  constexpr const char* script =
      R"({ trap : TERM; (eval "set --; $2"); echo "[exit code $?]"; } 2>&1 | (trap '' TERM; cat >>"$1"))";
  const std::string path = new_output_path();
  const auto made = co_await call.write_file(path, "");  // so that it can be read at once
  OwnedCommand command(call, shell_request({script, "bash", path, *arguments.command}, 0));
  CO_TRY(co_await command.until_started());
  command.let_go();
  co_return Answer{fmt::format(
      "Started with pid {0}. Its output goes to {1}{2}, and ends with its exit code. Stop it with: kill -- -{0}",
      command.events().pid(), path, made ? "" : ", which only bash can read")};
}

Task<Result<Answer>> bash(Call& call) {
  CO_TRY_LET(arguments, call.arguments<BashArguments>());
  CO_TRY(require(arguments.command, "command"));
  if (arguments.run_in_background) co_return co_await bash_in_background(call, arguments);
  CO_TRY_LET(timeout, timeout_ms(arguments.timeout));
  OwnedCommand command(call, shell_request({"exec 2>&1; " + *arguments.command, "bash"}, timeout));
  CO_TRY(co_await command.until_started());
  Output output;
  std::optional<msg::EndEvent> end;
  while (!end) {
    CO_TRY_LET(event, co_await command.events().next());
    if (event.data) output.add(event.data->out.value_or("") + event.data->err.value_or(""));
    if (event.gap) output.add_line(fmt::format("[{} bytes were lost while the link was down]", event.gap->bytes));
    end = std::move(event.end);
  }
  if (!end->timed_out) command.let_go();
  const int exit_code = end->exit_code.value_or(0);
  if (end->timed_out) {
    output.add_line(fmt::format("[killed after {} ms; give a longer timeout, or set run_in_background]", timeout));
  } else if (end->signal != 0) {
    output.add_line(fmt::format("[{}{}]", end->status.substr(0, 100), end->oom_killed ? ", out of memory" : ""));
  } else if (exit_code != 0) {
    output.add_line(fmt::format("[exit code {}]", exit_code));
  }
  Answer answer{.is_error = exit_code != 0 || end->signal != 0};
  answer.text = co_await text_of(call, output, largest_output);
  co_return answer;
}

struct CodeArguments {
  std::optional<std::string> code;
  std::string language;
  std::uint32_t timeout = 0;
  void describe(Fields& f) { f.add(1, "code", code).add(2, "language", language).add(3, "timeout", timeout); }
};

// Gathers a cell's events.
struct CellOutput {
  void add(const CodeEvent& event) {
    if (event.type == "stdout" || event.type == "stderr") output.add(event.text);
    if (event.type == "error" && event.name != "ExitStatus") output.add_line(event.traceback);
    if (event.type == "end_of_execution" && event.exit_code.value_or(0) != 0) {
      output.add_line(fmt::format("[exit code {}]", *event.exit_code));
    }
    if (event.type != "result") return;
    if (!event.text.empty()) output.add_line(event.text);
    if (event.png.empty() && event.jpeg.empty()) {
      if (event.text.empty() && !event.html.empty())
        output.add_line("[an HTML result; only PNG and JPEG can be shown]");
      return;
    }
    Image png{"image/png", event.png};
    Image jpeg{"image/jpeg", event.jpeg};
    const auto fits = [this](const Image& image) { return !image.bytes.empty() && image.encoded_size() <= room; };
    if (!fits(png) && !fits(jpeg)) {
      output.add_line("[this image does not fit the answer; make it smaller, or show it in a call of its own]");
      return;
    }
    images.push_back(std::move(fits(png) ? png : jpeg));
    room -= images.back().encoded_size();
  }

  Output output;
  std::vector<Image> images;
  std::size_t room = largest_content - room_for_text_beside_images;
};

Task<Result<Answer>> run_cell(Call& call) {
  CO_TRY_LET(arguments, call.arguments<CodeArguments>());
  CO_TRY(require(arguments.code, "code"));
  CO_TRY_LET(timeout, timeout_ms(arguments.timeout));
  CellOutput cell;
  const CodeRequest request{std::move(*arguments.code), arguments.language};
  const CodeListener listener = [&cell](const CodeEvent& event, std::string_view) {
    cell.add(event);
    return Result<>();
  };
  const auto exit_code = co_await within(std::chrono::milliseconds(timeout), run_code(call.remote, request, listener));
  if (exit_code && !*exit_code) co_return exit_code->error();
  if (!exit_code) cell.output.add_line(fmt::format("[interrupted after {} ms; give a longer timeout]", timeout));
  Answer answer{.images = std::move(cell.images), .is_error = !exit_code || **exit_code != 0};
  answer.text = co_await text_of(call, cell.output, std::min(largest_output, cell.room + room_for_text_beside_images));
  co_return answer;
}

constexpr auto bash_parameters = std::to_array<Parameter>({
    {"command", "string", "The command line or script.", true},
    {"timeout", "integer",
     "Milliseconds until it is killed: 120000 by default, 600000 at most; no limit in the background."},
    {"run_in_background", "boolean", "Return at once, with a pid and a file that gets the output."},
});

constexpr auto code_parameters = std::to_array<Parameter>({
    {"code", "string", "The cell.", true},
    {"language", "string", "python (the default), javascript, typescript, bash, or a Jupyter kernel such as r."},
    {"timeout", "integer", "Milliseconds until it is interrupted: 120000 by default, 600000 at most."},
});

}  // namespace

constexpr Tool bash_tool{
    .name = "bash",
    .description =
        "Runs a shell command, and gives its stdout and stderr. Each call is a new login shell with no stdin, so cd "
        "and "
        "variables do not carry over. Prefer read, edit, glob and grep for files.",
    .parameters = bash_parameters,
    .run = bash,
};

constexpr Tool run_code_tool{
    .name = "run_code",
    .description =
        "Runs a cell as a notebook would: variables last between calls, the last expression is shown, and figures come "
        "as images.",
    .parameters = code_parameters,
    .run = run_cell,
};

}  // namespace envd::cli::mcp
