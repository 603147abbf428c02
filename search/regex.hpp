#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd::search {

struct RegexOptions {
  bool is_literal = false;
  bool ignores_case = false;
  bool is_multiline = false;  // a match may span lines, and `.` matches a newline
  // Once set, nothing more matches. Each match is fast, but finding all of a file's matches may not be.
  const std::atomic<bool>* cancelled = nullptr;
};

// An RE2 regular expression, which matches in linear time. Threads may share one. No I/O.
class Regex {
 public:
  static Result<Regex> compile(std::string_view pattern, RegexOptions options);

  // `text` consists of whole lines. Both return a part of it at or after `from`.
  std::optional<std::string_view> next_match(std::string_view text, std::size_t from) const;
  // The line, or lines, of the next match, with their last LF. Matches that share a line count as one. `from` is the
  // start of a line.
  std::optional<std::string_view> next_matching_lines(std::string_view text, std::size_t from) const;

 private:
  std::optional<std::string_view> next_lines_by_automaton(std::string_view text, std::size_t from) const;

  struct Engines;
  RegexOptions options_;
  std::shared_ptr<const Engines> engines_;
};

}  // namespace envd::search
