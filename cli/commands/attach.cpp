// `attach` and `logs`: both connect to a command that was started earlier.
#include "cli/session/session.hpp"
#include "cli/stdio.hpp"

namespace envd::cli {
namespace {

class Attach final : public Command {
 public:
  void add_flags(Flags& flags) override {
    flags.add({"no-stdin,n", "", "do not read stdin"}, ignores_stdin_);
    session_.add_reconnect_flag(flags);
    session_.add_detach_flag(flags);
  }

  Task<Result<int>> run(Invocation& invocation) override {
    session_.sends_input = !ignores_stdin_ && !is_null_device(STDIN_FILENO);
    return run_session(invocation, parse_selector(invocation.operands[0]), session_);
  }

 private:
  SessionOptions session_;
  bool ignores_stdin_ = false;
};

class Logs final : public Command {
 public:
  void add_flags(Flags& flags) override {
    flags.add({"follow,f", "", "go on until the command ends"}, follows_);
    session_.add_reconnect_flag(flags);
  }

  Task<Result<int>> run(Invocation& invocation) override {
    session_.stops_after_replay = !follows_;
    return run_session(invocation, parse_selector(invocation.operands[0]), session_);
  }

 private:
  SessionOptions session_{.sends_input = false, .on_signal = SessionOptions::OnSignal::leave, .only_watches = true};
  bool follows_ = false;
};

}  // namespace

extern constexpr CommandInfo attach_command{
    .name = "attach",
    .operands = "PID|NAME",
    .least = 1,
    .most = 1,
    .kind = CommandInfo::Kind::runs_command,
    .summary = "Join a command's input and output, and wait for its exit code",
    .details =
        "It shows the output that the agent still holds, then goes on as 'envd exec' does. Ctrl-] leaves a\n"
        "terminal; without one, Ctrl-C reaches the command. To watch only, use 'envd logs -f'.\n",
    .examples =
        "envd attach 412\n"
        "envd attach -n build\n",
    .make = make_command<Attach>,
};

extern constexpr CommandInfo logs_command{
    .name = "logs",
    .operands = "PID|NAME",
    .least = 1,
    .most = 1,
    .summary = "Print a command's output",
    .details = "By default the agent holds the last 1 MiB of each command, and an ended command for 10 minutes.\n",
    .examples =
        "envd logs 412\n"
        "envd logs -f web\n",
    .make = make_command<Logs>,
};

}  // namespace envd::cli
