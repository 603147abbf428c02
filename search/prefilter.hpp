#pragma once

#include <re2/re2.h>

#include <string>
#include <string_view>
#include <vector>

namespace envd::search {

// A few literal strings, at least one of which is in every match of a regular expression. Searching for them, sixteen
// bytes at a time, is about ten times as fast as RE2's automaton. No I/O.
class Prefilter {
 public:
  Prefilter(const std::string& pattern, const RE2::Options& options);

  // The offset of the first literal, ignoring case, or npos. Always 0 for a pattern that has no literals.
  std::size_t find(std::string_view text) const;
  bool is_useful() const { return !literals_.empty(); }

 private:
  bool starts_with_any(std::string_view text) const;

  std::vector<std::string> literals_;  // ASCII, in lower case
};

}  // namespace envd::search
