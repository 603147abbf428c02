#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "fs/caller.hpp"
#include "fs/replacement.hpp"

namespace envd::fs {

struct Edited {
  std::string path;
  std::int64_t occurrences = 0;
  std::int64_t first_line = 0;
};

// Writes the file as an upload does, all or nothing, and keeps its owner and metadata too. Edits of one file take
// turns. It is `aborted` if something else is seen to change the file meanwhile.
Result<Edited> edit_file(const Caller& caller, std::string_view path, const Replacement& replacement);

}  // namespace envd::fs
