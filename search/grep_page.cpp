#include "search/grep_page.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::search {
namespace {

// A minified file is one line, so a line over this length is cut to the part around its first match.
constexpr std::size_t longest_line = 1000;
constexpr std::size_t bytes_before_match = 200;
// Room for a line's number and punctuation, once it is printed.
constexpr std::size_t line_overhead = 16;

GrepLine line_of(std::int64_t number, std::string_view text, bool is_context, std::size_t match_offset = 0) {
  if (text.size() <= longest_line) return {number, std::string(text), is_context};
  std::size_t from = match_offset - std::min(match_offset, bytes_before_match);
  from -= incomplete_utf8_tail(text.substr(0, from));
  text = text.substr(from, longest_line);
  text.remove_suffix(incomplete_utf8_tail(text));
  return {number, std::string(text), is_context, true};
}

}  // namespace

bool GrepPage::skip(std::int64_t entries) {
  if (entries > to_skip_) return false;
  to_skip_ -= entries;
  return true;
}

bool GrepPage::start_entry(std::size_t bytes) {
  if (result_.entries == query_.page.limit || (result_.entries > 0 && bytes_ + bytes > query_.page.max_bytes)) {
    result_.has_more = true;
  }
  result_.entries += !is_full();
  return !is_full();
}

void GrepPage::add_file(std::string path, std::int64_t count) {
  const std::size_t bytes = path.size() + line_overhead;
  if (skip(1) || !start_entry(bytes)) return;
  bytes_ += bytes;
  result_.files.push_back({std::move(path), count});
}

void GrepPage::begin_file(std::string path) {
  path_ = std::move(path);
  next_number_ = 1;
  before_.clear();
  after_wanted_ = 0;
}

std::size_t GrepPage::size_of(const GrepLine& line) const { return path_.size() + line.text.size() + line_overhead; }

bool GrepPage::keep(GrepLine line) {
  if (!result_.files.empty() && bytes_ + size_of(line) > query_.page.max_bytes) {
    result_.files.back().lines.back().is_cut = true;
    return false;
  }
  bytes_ += size_of(line);
  if (result_.files.empty() || result_.files.back().path != path_) result_.files.push_back({path_});
  result_.files.back().lines.push_back(std::move(line));
  return true;
}

void GrepPage::add_block(std::string_view text) {
  for (std::size_t from = 0; from < text.size() && !is_full();) {
    const auto matching = regex_.next_matching_lines(text, from);
    const std::size_t begin = matching ? matching->data() - text.data() : text.size();
    add_other_lines(text.substr(from, begin - from));
    if (!matching) return;
    add_matching_lines(*matching);
    from = begin + matching->size();
  }
}

void GrepPage::add_other_lines(std::string_view text) {
  while (!text.empty()) {
    const auto [line, rest] = cut(text, '\n');
    text = rest;
    const std::int64_t number = next_number_++;
    if (after_wanted_ > 0) {
      after_wanted_ = keep(line_of(number, line, true)) ? after_wanted_ - 1 : 0;
    } else if (query_.lines_before > 0) {
      if (std::ssize(before_) == query_.lines_before) before_.pop_front();
      before_.push_back(line_of(number, line, true));
    }
  }
}

// Adds no more matches than could fit the page.
void GrepPage::add_matches(std::string_view text, std::vector<GrepLine>& lines) const {
  std::int64_t number = next_number_;
  std::size_t counted = 0;
  std::size_t bytes = 0;
  for (std::size_t from = 0; from < text.size() && bytes <= query_.page.max_bytes;) {
    const auto match = regex_.next_match(text, from);
    if (!match) return;
    const std::size_t begin = match->data() - text.data();
    number += std::ranges::count(text.substr(counted, begin - counted), '\n');
    counted = begin;
    from = begin + std::max<std::size_t>(match->size(), 1);
    if (match->empty()) continue;
    lines.push_back(line_of(number, *match, false));
    bytes += size_of(lines.back());
  }
}

void GrepPage::add_matching_lines(std::string_view text) {
  const std::int64_t line_count = std::ranges::count(text, '\n') + !text.ends_with('\n');
  if (!skip(1)) {
    std::vector<GrepLine> lines;
    std::size_t bytes = 0;
    if (query_.wants_only_matches) add_matches(text, lines);
    for (std::string_view rest = text; !query_.wants_only_matches && !rest.empty() && bytes <= query_.page.max_bytes;) {
      const auto [line, others] = cut(rest, '\n');
      const auto match = line.size() > longest_line ? regex_.next_match(line, 0) : std::nullopt;
      lines.push_back(line_of(next_number_ + std::ssize(lines), line, false, match ? match->data() - line.data() : 0));
      bytes += size_of(lines.back());
      rest = others;
    }
    bytes = 0;
    for (const GrepLine& line : lines) bytes += size_of(line);
    for (const GrepLine& line : before_) bytes += size_of(line);
    if (!start_entry(bytes)) return;
    // Only a page's first entry can be too large. It loses its context first, and then its end.
    for (; !before_.empty() && bytes > query_.page.max_bytes; before_.pop_front()) bytes -= size_of(before_.front());
    for (GrepLine& line : before_) keep(std::move(line));
    for (GrepLine& line : lines) {
      if (!keep(std::move(line))) break;
    }
    after_wanted_ = query_.lines_after;
  }
  before_.clear();
  next_number_ += line_count;
}

}  // namespace envd::search
