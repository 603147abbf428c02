#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/loop.hpp"

namespace envd {

// Receives signals on the loop. They stay blocked for good, and a child inherits that unless it clears its mask.
class Signals {
 public:
  explicit Signals(const std::vector<int>& numbers);
  // Signals of one kind that arrive together are one.
  Task<int> next();

 private:
  Pollable source_;
};

// Takes "TERM", "sigterm" or "15".
std::optional<int> parse_signal(std::string_view text);
// "SIGTERM", or the number for one with no name.
std::string signal_name(int number);

}  // namespace envd
