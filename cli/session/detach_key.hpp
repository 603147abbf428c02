// The key that leaves a terminal and lets its command run on.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd::cli {

class DetachKey {
 public:
  // "ctrl-]", "Ctrl+Q", "^A" or "none".
  static Result<DetachKey> parse(std::string_view text);

  // Where it is in what was typed, or npos. Editors ask terminals to spell keys out, and those spellings count too.
  std::size_t find_in(std::string_view typed) const;

 private:
  char key_ = ']';  // with Ctrl; 0 for none
};

}  // namespace envd::cli
