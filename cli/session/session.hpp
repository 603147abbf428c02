// Joins this process to a command in the guest: its output, its input, signals and the terminal.
#pragma once

#include "cli/command.hpp"
#include "cli/session/detach_key.hpp"
#include "cli/session/event_stream.hpp"

namespace envd::cli {

struct SessionOptions {
  // What happens to the command when we get a terminating signal.
  enum class OnSignal {
    forward,  // it gets the signal, and we stay attached
    hang_up,  // it gets SIGHUP
    leave,    // it keeps running
  };

  void add_reconnect_flag(Flags& flags);
  void add_detach_flag(Flags& flags);

  bool sends_input = true;
  OnSignal on_signal = OnSignal::forward;
  // For `logs`: the command's own exit code is not ours.
  bool only_watches = false;
  bool stops_after_replay = false;
  Duration reconnect = 30s;
  DetachKey detach_key;
  std::string reattach_command;  // the command line to reattach with, if not `envd attach PID`
};

// Returns our exit code. The terminal is restored however this ends.
Task<Result<int>> run_session(Invocation& invocation, Subject subject, SessionOptions options);

// Asks for a terminal like ours.
void request_terminal(msg::StartRequest& request);

// Fails for a --name that could be mistaken for a pid.
Result<> check_command_name(const std::string& name);

}  // namespace envd::cli
