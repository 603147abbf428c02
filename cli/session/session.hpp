// Joins this process to a command in the guest: its output, its input, signals and the terminal.
#pragma once

#include "cli/command.hpp"
#include "cli/session/detach_key.hpp"
#include "cli/session/event_stream.hpp"

namespace envd::cli {

struct SessionOptions {
  // What becomes of the command when we are told to end.
  enum class OnSignal {
    forward,  // it gets the signal, and we stay to see what it does
    hang_up,  // it gets SIGHUP
    leave,    // nothing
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
  std::string way_back;  // the command that returns after a detach, if not `envd attach PID`
};

// Gives our exit code. The terminal is as it was found, however this ends.
Task<Result<int>> run_session(Invocation& invocation, Subject subject, SessionOptions options);

// Asks for a terminal like ours.
void request_terminal(msg::StartRequest& request);

// Fails for a --name that could not be told from a pid.
Result<> check_command_name(const std::string& name);

}  // namespace envd::cli
