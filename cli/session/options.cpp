#include <cstdlib>

#include "cli/session/session.hpp"
#include "cli/session/terminal.hpp"

namespace envd::cli {

void SessionOptions::add_reconnect_flag(Flags& flags) {
  flags.add({"reconnect", "DURATION", "how long to try when the link drops (default 30s; 0 for not at all)"},
            reconnect);
}

void SessionOptions::add_detach_flag(Flags& flags) {
  flags.add({"detach-key", "KEY", "leaves a terminal with its command running (default ctrl-]; or none)"},
            [this](std::string_view text) -> Result<> {
              TRY_LET(key, DetachKey::parse(text));
              detach_key = key;
              return {};
            });
}

void request_terminal(msg::StartRequest& request) {
  request.pty = msg::Pty{terminal_size().value_or(msg::Size{.cols = 80, .rows = 24})};
  // A guest seldom has the terminfo entry of a rarer terminal, and those all understand xterm's sequences.
  const char* set = std::getenv("TERM");
  std::string_view ours = set ? set : "";
  bool is_common = false;
  for (const std::string_view name : {"dumb", "linux", "screen", "screen-256color", "vt100", "vt220", "xterm"}) {
    is_common = is_common || ours == name;
  }
  request.process->envs.try_emplace("TERM", is_common ? ours : "xterm-256color");
}

Result<> check_command_name(const std::string& name) {
  if (!name.empty() && name.find_first_not_of("0123456789") == std::string::npos) {
    return fail(Code::invalid_argument, "--name {} would be taken for a pid; put a letter in it", name);
  }
  return require_utf8({name});
}

}  // namespace envd::cli
