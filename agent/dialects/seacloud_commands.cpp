#include <algorithm>

#include "agent/dialects/seacloud.hpp"
#include "agent/process/convert.hpp"
#include "base/budget.hpp"
#include "base/loop.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::agent::seacloud {
namespace {

struct RunRequest {
  std::string cmd;
  std::vector<std::string> args;
  std::optional<std::string> cwd;
  StringMap env;
  std::int64_t timeout_ms = 0;
  std::string input;
  void describe(Fields& f) {
    f.add(1, "cmd", cmd).add(2, "args", args).add(3, "cwd", cwd).add(4, "env", env);
    f.add(5, "timeoutMs", timeout_ms).add(6, "stdin", input);
  }
};

struct RunResponse {
  std::string out;
  std::string err;
  std::int32_t exit_code = 0;
  std::int64_t duration_ms = 0;
  std::optional<std::string> error;
  void describe(Fields& f) {
    f.add(1, "stdout", out).add(2, "stderr", err).add(3, "exit_code", exit_code);
    f.add(4, "duration_ms", duration_ms).add(5, "error", error);
  }
};

struct Transcript {
  std::string out;
  std::string err;
  std::uint64_t lost = 0;
  std::string_view bound = "--max-message-size";  // the limit that caused the loss
  Charge charge;
};

// The memory that output needs: the raw bytes, and two JSON copies (the response and the connection's queue).
std::size_t footprint_in_answer(std::string_view output) {
  const std::size_t escaped = std::ranges::count_if(output, [](unsigned char c) { return c < ' ' && c != '\n'; });
  return output.size() + 2 * (output.size() + 5 * escaped);
}

// Reads to the end. Output beyond `limit` or the memory budget is counted and discarded, so that the command never
// blocks. Output that the agent already holds needs no limit.
Task<Transcript> transcribe(process::OutputReader& reader, std::optional<std::size_t> limit) {
  Transcript text;
  while (!reader.finished()) {
    const process::OutputLog::Next next = reader.take();
    if (const auto* gap = std::get_if<process::Gap>(&next)) {
      text.lost += gap->size;
    } else if (const auto* piece = std::get_if<process::Piece>(&next)) {
      if (limit && text.lost == 0 && !text.charge.add(footprint_in_answer(piece->bytes), "output")) {
        limit = text.out.size() + text.err.size();
        text.bound = "--max-held-memory";
      }
      const std::string_view kept =
          limit ? piece->bytes.substr(0, *limit - text.out.size() - text.err.size()) : piece->bytes;
      (piece->channel == process::Channel::err ? text.err : text.out).append(kept);
      text.lost += piece->bytes.size() - kept.size();
    }
    co_await reader.until_ready();
    co_await share_loop();
  }
  co_return std::move(text);
}

// A command need not read its input, so neither failure matters.
Task<> feed(process::Command& command, std::string input) {
  (void)co_await command.write_input(input);
  (void)command.close_stdin();
}

class KillUnlessEnded {
 public:
  explicit KillUnlessEnded(process::Command& command) : command_(command) {}
  ~KillUnlessEnded() { command_.kill(); }

 private:
  process::Command& command_;
};

Result<process::CommandSpec> spec_of(const Call& call, RunRequest& request) {
  if (request.cmd.empty()) return fail(Code::invalid_argument, R"(cmd is required, as in {{"cmd":"ls","args":["/"]}})");
  return to_spec(call, {.process = msg::ProcessConfig{std::move(request.cmd), std::move(request.args),
                                                      std::move(request.env), std::move(request.cwd)},
                        .has_stdin = !request.input.empty(),
                        .timeout_ms = request.timeout_ms});
}

// Describes failures that the exit code does not show.
std::optional<std::string> error_text_of(const process::Ending& ending, const Transcript& text) {
  std::vector<std::string> causes;
  if (ending.timed_out) causes.emplace_back("timed out");
  if (ending.signal != 0) causes.push_back(ending.status());
  if (text.lost > 0) causes.push_back(fmt::format("the last {} bytes of output are over {}", text.lost, text.bound));
  return causes.empty() ? std::nullopt : std::optional(join(causes, "; "));
}

}  // namespace

Task<Result<>> run_command(Call& call) {
  RunRequest request;
  CO_TRY(co_await call.read_json(request));
  CO_TRY_LET(spec, spec_of(call, request));
  CO_TRY_LET(command, call.agent.commands.start(std::move(spec)));
  const KillUnlessEnded guard(*command);
  process::OutputReader reader(command->output(), 0);
  CO_TRY(co_await command->until_started());

  Task<> feeding = feed(*command, std::move(request.input));
  feeding.start();
  Transcript text = co_await transcribe(reader, call.agent.options.limits.message.size);
  const process::Ending ending = co_await command->until_ended();
  call.respond_json(RunResponse{std::move(text.out), std::move(text.err), ending.exit_code,
                                to_millis(ending.usage.wall), error_text_of(ending, text)});
  co_return {};
}

Task<Result<GetResultResponse>> get_result(Call& call, GetResultRequest request) {
  const auto pid = parse_integer<pid_t>(request.cmd_id);
  const auto command = call.agent.commands.find([pid](const auto& held) { return held.pid() == pid; }, true);
  // SeaCloud's clients retry on either of these messages.
  if (!command) co_return fail(Code::not_found, "process not found: cmdId '{}'", printable(request.cmd_id));
  if (!command->ending()) co_return fail(Code::not_found, "process {} has not finished", command->pid());

  process::OutputReader reader(command->output(), 0);
  Transcript text = co_await transcribe(reader, std::nullopt);
  // The clients show this response in place of what they streamed, and it has no field for lost output.
  if (text.lost > 0)
    text.err.insert(0, fmt::format("envd: the first {} bytes of output are no longer held\n", text.lost));
  co_return GetResultResponse{command->ending()->exit_code, std::move(text.out), std::move(text.err)};
}

}  // namespace envd::agent::seacloud
