// The key that detaches from a terminal and leaves its command running.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd::cli {

class DetachKey {
 public:
  // "ctrl-]", "Ctrl+Q", "^A" or "none".
  static Result<DetachKey> parse(std::string_view text);

  // The key's position in `typed`, or npos. Also matches the escape sequences that editors make terminals send for it.
  std::size_t find_in(std::string_view typed) const;

 private:
  char key_ = ']';  // with Ctrl; 0 for none
};

}  // namespace envd::cli
