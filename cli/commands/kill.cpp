#include <csignal>
#include <list>

#include "base/signals.hpp"
#include "cli/command.hpp"
#include "cli/session/event_stream.hpp"

namespace envd::cli {
namespace {

class Kill final : public Command {
 public:
  void add_flags(Flags& flags) override {
    flags.add({"signal,s", "SIGNAL", "a name or number (default TERM); also written -KILL or -9"},
              [this](std::string_view text) { return set_signal(text); });
    flags.add({"tree", "", "reach descendants that left its process group too"}, wants_tree_);
    for (int number = 1; number <= SIGSYS; ++number) {
      const std::string name = signal_name(number);
      for (const std::string& spelling : {std::to_string(number), name, name.substr(3)}) {
        flags.add({spellings_.emplace_back(spelling), "", ""},
                  [this, name](std::string_view) { return set_signal(name); });
      }
    }
  }

  Task<Result<int>> run(Invocation& invocation) override {
    int code = 0;
    for (const std::string& operand : invocation.operands) {
      const msg::SendSignalRequest request{parse_selector(operand), static_cast<msg::Signal>(signal_),
                                           wants_tree_ ? msg::SignalScope::tree : msg::SignalScope::unspecified};
      const Empty response;
      const Result<> sent = co_await invocation.remote.call("/process.Process/SendSignal", request, response);
      if (sent) continue;
      if (sent.error().code != Code::not_found) co_return sent.error();
      invocation.report(sent.error());
      code = 1;
    }
    co_return code;
  }

 private:
  Result<> set_signal(std::string_view text) {
    const auto number = parse_signal(text);
    if (!number) return fail(Code::invalid_argument, "'{}' is not a signal such as TERM, SIGINT or 9", text);
    signal_ = *number;
    return {};
  }

  int signal_ = SIGTERM;
  bool wants_tree_ = false;
  std::list<std::string> spellings_;  // Flags only borrows its names
};

}  // namespace

extern constexpr CommandInfo kill_command{
    .name = "kill",
    .operands = "PID|NAME...",
    .least = 1,
    .most = CommandInfo::any,
    .summary = "Send a signal to commands",
    .details =
        "It reaches each command's process group, and does not wait. Interactive shells ignore TERM: use -HUP.\n",
    .examples =
        "envd kill web\n"
        "envd kill -9 --tree 412\n",
    .make = make_command<Kill>,
};

}  // namespace envd::cli
