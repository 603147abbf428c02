#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "search/glob_pattern.hpp"

namespace envd::search {

// Selects the entries that a caller asks for. An empty filter selects everything but directories. No I/O.
class FileFilter {
 public:
  // An entry must match one of the globs, and none of those that start with "!".
  Result<> add_glob(std::string_view text);
  // It must also be of this type: one of ripgrep's usual names, such as "py" or "rust".
  Result<> set_type(std::string_view name);

  bool selects(Path path, bool is_directory) const;
  bool may_select_below(Path directory) const;

 private:
  std::vector<GlobPattern> included_;
  std::vector<GlobPattern> excluded_;
  std::vector<GlobPattern> of_type_;
};

}  // namespace envd::search
