// Exact string replacement in a text. No I/O.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/budget.hpp"
#include "base/result.hpp"

namespace envd::fs {

struct Replacement {
  std::string old_text;
  std::string new_text;
  bool replaces_all = false;
};

struct Replaced {
  std::string text;
  std::int64_t occurrences = 0;
  std::int64_t first_line = 0;
};

// An LF in the old text also matches CRLF, and the new text gets the line endings used at the match. If the old text
// contains a CR, both texts are taken byte for byte.
//
// No match, or several where one is wanted, is `failed_precondition`. The memory that it takes is added to `charge`.
Result<Replaced> replace_in(std::string_view text, const Replacement& replacement, Charge& charge);

}  // namespace envd::fs
