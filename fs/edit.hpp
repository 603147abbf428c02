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

// Writes the file atomically, as an upload does, and also keeps its owner and metadata. Edits of one file are
// serialized. Fails with `aborted` if a concurrent change to the file is detected.
Result<Edited> edit_file(const Caller& caller, std::string_view path, const Replacement& replacement);

}  // namespace envd::fs
