#pragma once

#include <re2/re2.h>

#include <string>
#include <string_view>
#include <vector>

namespace envd::search {

// A few plain texts, one of which is in every match of a regular expression. Looking for those, sixteen bytes at a
// time, is about ten times as quick as RE2's automaton. No I/O.
class Prefilter {
 public:
  Prefilter(const std::string& pattern, const RE2::Options& options);

  // The offset of the first of them, whatever its case, or npos. For a pattern that has none, it is always 0.
  std::size_t find(std::string_view text) const;
  bool is_useful() const { return !literals_.empty(); }

 private:
  bool starts_with_any(std::string_view text) const;

  std::vector<std::string> literals_;  // ASCII, in lower case
};

}  // namespace envd::search
