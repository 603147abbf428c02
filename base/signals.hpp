#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/loop.hpp"

namespace envd {

// Receives signals through a signalfd. They stay blocked, and a child inherits that unless it clears its mask.
class Signals {
 public:
  explicit Signals(const std::vector<int>& numbers);
  // Pending signals of the same number are merged into one.
  Task<int> next();
  // The same, but gives the pid that sent it: for SIGCHLD, the child.
  Task<pid_t> next_sender();

 private:
  Pollable source_;
};

// Takes "TERM", "sigterm" or "15".
std::optional<int> parse_signal(std::string_view text);
// "SIGTERM", or the number for one with no name.
std::string signal_name(int number);

}  // namespace envd
