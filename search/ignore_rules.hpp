#pragma once

#include <string_view>
#include <vector>

#include "base/budget.hpp"
#include "search/glob_pattern.hpp"

namespace envd::search {

// The rules of the .gitignore files on the way to an entry. No I/O.
class IgnoreRules {
 public:
  // `depth` is the number of names in the path of the file's directory. Later files outrank earlier ones.
  Result<> add_file(std::string_view text, std::size_t depth);
  // Marks a nested repository, in which the outer rules do not apply.
  void enter_repository(std::size_t depth) { repositories_.push_back(depth); }
  // Drops the rules from directories deeper than `depth`.
  void return_to(std::size_t depth);

  bool ignores(Path path, bool is_directory) const;

 private:
  struct Rule {
    GlobPattern pattern;
    std::size_t depth;
    bool is_exception;
  };

  std::vector<Rule> rules_;
  std::vector<std::size_t> repositories_;
  Charge charge_;
};

}  // namespace envd::search
