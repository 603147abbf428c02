#include "fs/replacement.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/text.hpp"
#include "fs/text_file.hpp"

namespace envd::fs {
namespace {

constexpr std::size_t none = std::string_view::npos;
constexpr std::string_view what = "an edit of this size";

// Unlike string_view::find, this takes linear time.
std::size_t find(std::string_view text, std::string_view part, std::size_t from = 0) {
  if (text.empty()) return none;
  const void* found = ::memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found ? static_cast<const char*>(found) - text.data() : none;
}

std::int64_t line_at(std::string_view text, std::size_t offset) {
  return 1 + std::ranges::count(text.substr(0, offset), '\n');
}

std::string with_lf(std::string text) {
  text.resize(drop_carriage_returns(text).size());
  return text;
}

std::string with_crlf(std::string_view text) {
  std::string converted;
  for (const char c : text) {
    if (c == '\n' && !converted.ends_with('\r')) converted += '\r';
    converted += c;
  }
  return converted;
}

// Reports where the old text's first line matches, since an LLM's mistake is usually in white space or a later line.
Error no_match(std::string_view text, std::string_view old_text) {
  const std::vector<std::string_view> wanted = lines(old_text);
  std::string hint;
  if (const std::size_t at = wanted.empty() ? none : find(text, wanted.front()); at != none) {
    hint = fmt::format("; its first line is at line {}, so compare the white space and the lines after that",
                       line_at(text, at));
  }
  if (contains(old_text, "\uFFFD")) hint = "; U+FFFD may stand for a byte that is not UTF-8, so edit around it";
  return fail(Code::failed_precondition, "old_string matches nowhere{}", hint);
}

// Matches that overlap count too: either might be the one that is meant.
Result<> check_unique(std::string_view text, std::string_view old_text, std::size_t first) {
  constexpr std::size_t max_listed = 10;
  std::vector<std::string> numbers;
  std::size_t at = first;
  for (; at != none && numbers.size() < max_listed; at = find(text, old_text, at + 1)) {
    numbers.push_back(std::to_string(line_at(text, at)));
  }
  if (numbers.size() == 1) return {};
  return fail(Code::failed_precondition,
              "old_string matches {}{} times, at lines {}; add surrounding text to it, or set replace_all",
              at == none ? "" : "more than ", numbers.size(), join(numbers, ", "));
}

// Walks forward through a text, by the offsets that it would have with LF for each CRLF.
class Cursor {
 public:
  Cursor(std::string_view text, bool skips_cr) : text_(text), next_cr_(skips_cr ? text.find("\r\n") : none) {}

  // Returns the bytes that it advanced over.
  std::string_view advance(std::size_t count) {
    const std::size_t from = std::exchange(at_, at_ + count);
    for (; next_cr_ < at_; next_cr_ = text_.find("\r\n", next_cr_ + 2)) ++at_;
    return text_.substr(from, at_ - from);
  }

  // Checks the current line, or the previous one if this is a last line with no line ending.
  bool line_ends_in_crlf() {
    if (at_ >= line_end_) {
      line_end_ = text_.find('\n', at_);
      const std::size_t known = line_end_ == none ? text_.rfind('\n') : line_end_;
      is_crlf_ = known != none && text_.substr(0, known).ends_with('\r');
    }
    return is_crlf_;
  }

 private:
  std::string_view text_;
  std::size_t next_cr_;
  std::size_t at_ = 0;
  std::size_t line_end_ = 0;
  bool is_crlf_ = false;
};

}  // namespace

Result<Replaced> replace_in(std::string_view text, const Replacement& replacement, Charge& charge) {
  const auto& [old_text, new_text, replaces_all] = replacement;
  if (old_text.empty()) return fail(Code::invalid_argument, "old_string is empty; to make a file, write it");
  if (old_text == new_text) return fail(Code::invalid_argument, "old_string and new_string are the same");

  const bool converts = !contains(old_text, "\r") && contains(text, "\r\n");
  if (converts) TRY(charge.add(text.size(), what));
  const std::string converted = converts ? with_lf(std::string(text)) : "";
  const std::string_view searched = converts ? converted : text;
  const std::string new_crlf = converts ? with_crlf(new_text) : new_text;

  const std::size_t first = find(searched, old_text);
  if (first == none) return no_match(searched, old_text);
  if (!replaces_all) TRY(check_unique(searched, old_text, first));
  Replaced replaced{.first_line = line_at(searched, first)};
  const auto next = [&](std::size_t at) {
    return find(searched, replacement.old_text, at + replacement.old_text.size());
  };
  for (std::size_t at = first; at != none; at = next(at)) ++replaced.occurrences;

  const std::size_t most =
      text.size() + replaced.occurrences * new_crlf.size() - replaced.occurrences * old_text.size();
  TRY(charge.add(most, what));
  replaced.text.reserve(most);
  Cursor cursor(text, converts);
  std::size_t done = 0;
  for (std::size_t at = first; at != none; at = next(at)) {
    replaced.text += cursor.advance(at - done);
    replaced.text += cursor.line_ends_in_crlf() ? new_crlf : new_text;
    cursor.advance(old_text.size());
    done = at + old_text.size();
  }
  replaced.text += cursor.advance(searched.size() - done);
  return replaced;
}

}  // namespace envd::fs
