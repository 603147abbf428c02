#pragma once

#include <deque>
#include <string_view>

#include "search/grep.hpp"

namespace envd::search {

// Fills a page of results from files that are known to match. No I/O.
class GrepPage {
 public:
  GrepPage(const GrepQuery& query, const Regex& regex) : query_(query), regex_(regex), to_skip_(query.page.offset) {}

  bool is_full() const { return result_.has_more; }
  // How many more entries it takes to fill the page, and to know that there are more.
  std::int64_t entries_wanted() const { return to_skip_ + query_.page.limit - result_.entries + 1; }
  // Skips that many entries if all of them come before the page, and returns whether it did.
  bool skip(std::int64_t entries);

  void add_file(std::string path, std::int64_t count);
  // For lines: the start of a file, then its text in blocks of whole lines.
  void begin_file(std::string path);
  void add_block(std::string_view text);

  GrepResult finish() && { return std::move(result_); }

 private:
  bool start_entry(std::size_t bytes);
  void add_other_lines(std::string_view text);
  void add_matching_lines(std::string_view text);
  void add_matches(std::string_view text, std::vector<GrepLine>& lines) const;
  bool keep(GrepLine line);
  std::size_t size_of(const GrepLine& line) const;

  const GrepQuery& query_;
  const Regex& regex_;
  GrepResult result_;
  std::int64_t to_skip_;
  std::size_t bytes_ = 0;

  std::string path_;
  std::int64_t next_number_ = 1;
  std::deque<GrepLine> before_;
  std::int64_t after_wanted_ = 0;
};

}  // namespace envd::search
