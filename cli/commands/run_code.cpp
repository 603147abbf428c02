#include <array>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "cli/code_run.hpp"
#include "cli/command.hpp"
#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

constexpr std::size_t largest_code = 32 << 20;

std::string_view language_of_file(const std::string& path) {
  const std::string name = to_lower(path);
  if (name.ends_with(".js") || name.ends_with(".mjs") || name.ends_with(".cjs")) return "javascript";
  if (name.ends_with(".ts") || name.ends_with(".mts")) return "typescript";
  if (name.ends_with(".r")) return "r";
  return name.ends_with(".sh") || name.ends_with(".bash") ? "bash" : "";
}

std::string as_line(const std::string& text) { return text.ends_with('\n') ? text : text + '\n'; }

class RunCode final : public Command {
 public:
  void add_flags(Flags& flags) override {
    flags.add({"language,l", "NAME", "python (the default), javascript, typescript, bash, or a Jupyter kernel"},
              language_);
    flags.add({"context,c", "NAME", "run in this context, which is made if there is none"}, context_);
    flags.add({"file,f", "FILE", "read the code from this local file, whose suffix tells the language"}, file_);
    flags.add({"env,e", "NAME=VALUE", "set a variable for this run; repeatable"}, variables_);
    flags.add({"timeout", "TIME", "interrupt the code after this long"}, timeout_);
    flags.add({"save", "DIR", "write images and PDFs into this local directory"}, save_to_);
    flags.add({"json", "", "print the agent's answer as it is, one JSON object a line"}, wants_json_);
  }

  Result<> check(const std::vector<std::string>& operands) override {
    if (!file_.empty() && !operands.empty()) return fail(Code::invalid_argument, "give CODE or --file, not both");
    for (const std::string& variable : variables_) {
      if (!contains(variable, "=")) return fail(Code::invalid_argument, "--env takes NAME=VALUE");
    }
    if (language_.empty()) language_ = language_of_file(file_);
    return require_utf8(variables_);
  }

  Task<Result<int>> run(Invocation& invocation) override {
    CO_TRY_LET(code, read_code(invocation.operands));
    if (!is_utf8(code)) co_return fail(Code::invalid_argument, "the code is not UTF-8");
    if (!save_to_.empty()) {
      CO_TRY_LET(directory, open_at(AT_FDCWD, save_to_, O_PATH | O_DIRECTORY));
      directory_ = std::move(directory);
    }
    CodeRequest request{std::move(code), language_, context_};
    for (const std::string& variable : variables_) {
      request.variables[std::string(cut(variable, '=').first)] = cut(variable, '=').second;
    }
    const CodeListener listener = std::bind_front(&RunCode::show, this);
    // Disconnecting interrupts the code, on a timeout as after Ctrl-C.
    const TimePoint deadline = timeout_ > 0s ? Clock::now() + timeout_ : TimePoint::max();
    auto outcome = co_await unless(sleep_until(deadline), run_code(invocation.remote, request, listener));
    if (outcome) co_return std::move(*outcome);
    note("envd run-code: the time is up, and the code was interrupted");
    co_return exit_timed_out;
  }

 private:
  Result<std::string> read_code(const std::vector<std::string>& operands) const {
    if (!operands.empty() && operands[0] != "-") return operands[0];
    if (file_.empty() || file_ == "-") return read_all(STDIN_FILENO, largest_code);
    TRY_LET(file, open_at(AT_FDCWD, file_, O_RDONLY));
    return read_all(file.get(), largest_code);
  }

  Result<> show(const CodeEvent& line, std::string_view text) {
    if (wants_json_) {
      print(printable_json(text));
    } else if (line.type == "stdout") {
      print(line.text);
    } else if (line.type == "stderr") {
      TRY(write_now(STDERR_FILENO, line.text));
    } else if (line.type == "result") {
      print(as_line(line.text));
    } else if (line.type == "error" && line.name != "ExitStatus") {
      TRY(write_now(STDERR_FILENO, as_line(line.traceback)));
    }
    return save(line);
  }

  // Saves the event's image or PDF under an unused name that we choose. The guest has no control over the name.
  Result<> save(const CodeEvent& line) {
    const std::array<std::pair<std::string_view, std::string_view>, 4> formats{
        {{"png", line.png}, {"jpg", line.jpeg}, {"svg", line.svg}, {"pdf", line.pdf}}};
    for (const auto& [suffix, content] : formats) {
      while (directory_ && !content.empty()) {
        const std::string name = fmt::format("result-{}.{}", ++last_number_, suffix);
        auto file = open_at(directory_.get(), name, O_WRONLY | O_CREAT | O_EXCL, 0666);
        if (!file && file.error().os_error == EEXIST) continue;
        TRY(file);
        note(fmt::format("Saving {}/{}", save_to_, name));
        return write_all(file->get(), content);
      }
    }
    return {};
  }

  std::string language_;
  std::string context_;
  std::string file_;
  std::vector<std::string> variables_;
  Duration timeout_{};
  std::string save_to_;
  bool wants_json_ = false;

  Fd directory_;
  int last_number_ = 0;
};

}  // namespace

extern constexpr CommandInfo run_code_command{
    .name = "run-code",
    .operands = "[CODE]",
    .most = 1,
    .kind = CommandInfo::Kind::runs_command,
    .summary = "Run code in a context that keeps its state",
    .details =
        "Without CODE or --file, the code is read from stdin. The last expression's value is printed. The exit code\n"
        "is the shell's, or 1 after an error in the code. Ctrl-C interrupts the code, and its variables survive.\n"
        "With --context, --language matters only when the context is made.\n",
    .examples =
        "envd run-code 'x = 6'; envd run-code 'x * 7'\n"
        "envd run-code -l bash -c build 'cd /src && make'\n"
        "envd run-code -f plot.py --save .\n",
    .make = make_command<RunCode>,
};

}  // namespace envd::cli
