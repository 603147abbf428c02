// Patterns for paths, as .gitignore writes them. No I/O.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace envd::search {

// The names from some directory down to an entry.
using Path = std::span<const std::string>;

// `*`, `?` and `[a-z]` stay within a name, and `**` is any number of names. A pattern with no slash, except a trailing
// one, matches a name at any depth. One that ends in a slash matches only directories.
class GlobPattern {
 public:
  explicit GlobPattern(std::string_view text);

  bool matches(Path path, bool is_directory) const;
  bool may_match_below(Path directory) const;
  bool is_for_directories() const { return is_for_directories_; }
  std::size_t footprint() const;

 private:
  struct Segment {
    explicit Segment(std::string_view name);
    bool matches(const std::string& name) const;

    std::string text;
    bool is_any_depth;
    // Lengths of the literal prefix and suffix, which rule out most names cheaply.
    std::size_t prefix_size;
    std::size_t suffix_size;
  };

  std::vector<Segment> segments_;
  bool is_anchored_;
  bool is_for_directories_;
};

// Expands "{a,b}" into separate patterns. Callers' patterns support braces; .gitignore does not.
Result<std::vector<std::string>> expand_braces(std::string_view text);

}  // namespace envd::search
