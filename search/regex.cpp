#include "search/regex.hpp"

#include <re2/re2.h>

#include "base/budget.hpp"
#include "base/utf8.hpp"
#include "search/prefilter.hpp"

namespace envd::search {
namespace {

constexpr std::size_t none = std::string_view::npos;
constexpr std::size_t longest_pattern = 32 << 10;

// The whole lines that the bytes from `begin` to `end` lie in.
std::string_view lines_around(std::string_view text, std::size_t begin, std::size_t end) {
  const std::size_t first = text.substr(0, begin).rfind('\n') + 1;
  const std::size_t last = text.find('\n', end > begin ? end - 1 : begin);
  return text.substr(first, last == none ? none : last + 1 - first);
}

// When matching line by line, \A and \z mean the ends of the line, so rewrite them as ^ and $.
std::string with_line_anchors(std::string_view pattern) {
  std::string changed;
  for (std::size_t at = 0; at < pattern.size();) {
    const std::string_view token = pattern.substr(at, pattern[at] == '\\' ? 2 : 1);
    if (token == "\\Q") return changed.append(pattern.substr(at));
    at += token.size();
    if (token == "\\A" || token == "\\z") {
      changed += token == "\\A" ? '^' : '$';
    } else {
      changed += token;
    }
  }
  return changed;
}

}  // namespace

struct Regex::Engines {
  Engines(const std::string& pattern, const RE2::Options& options)
      : re2(pattern, options), prefilter(pattern, options) {}

  RE2 re2;
  Prefilter prefilter;
  Charge charge;
};

Result<Regex> Regex::compile(std::string_view pattern, RegexOptions options) {
  if (pattern.empty()) return fail(Code::invalid_argument, "pattern is empty");
  if (pattern.size() > longest_pattern) {
    return fail(Code::invalid_argument, "a pattern may have at most {} bytes", longest_pattern);
  }
  if (!options.is_multiline && pattern.find('\n') != none) {
    return fail(Code::invalid_argument, "a pattern of several lines needs multiline");
  }
  RE2::Options settings(RE2::Quiet);
  settings.set_case_sensitive(!options.ignores_case);
  settings.set_never_nl(!options.is_multiline);
  settings.set_dot_nl(options.is_multiline);
  settings.set_never_capture(true);
  // The limit for RE2's automata, whose cache it flushes and rebuilds when full.
  settings.set_max_mem(static_cast<std::int64_t>(std::min<std::size_t>(limit_of(Account::general) / 8, 4 << 20)));
  Charge charge;
  TRY(charge.resize(settings.max_mem(), "a search"));

  std::string source = options.is_literal ? RE2::QuoteMeta({pattern.data(), pattern.size()}) : std::string(pattern);
  if (!options.is_multiline) source = with_line_anchors(source);
  const auto engines = std::make_shared<Engines>("(?m)" + source, settings);
  if (!engines->re2.ok()) {
    const std::string why = RE2(source, settings).error();  // so that the error omits our "(?m)"
    return fail(Code::invalid_argument,
                "bad pattern: {}; escape a literal character with \\, and use no look-around or back-reference",
                printable(why.empty() ? engines->re2.error() : why.substr(0, 200)));
  }
  engines->charge = std::move(charge);
  Regex regex;
  regex.options_ = options;
  regex.engines_ = engines;
  return regex;
}

std::optional<std::string_view> Regex::next_match(std::string_view text, std::size_t from) const {
  if (options_.cancelled && *options_.cancelled) return {};
  re2::StringPiece match;
  if (!engines_->re2.Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, &match, 1)) return {};
  // An empty match after the final LF is not on any line.
  if (match.data() == text.data() + text.size() && text.ends_with('\n')) return {};
  return std::string_view(match.data(), match.size());
}

std::optional<std::string_view> Regex::next_lines_by_automaton(std::string_view text, std::size_t from) const {
  auto match = next_match(text, from);
  if (!match) return {};
  const std::size_t begin = match->data() - text.data();
  std::string_view lines;
  do {
    const std::size_t end = match->data() - text.data() + match->size();
    lines = lines_around(text, begin, end);
    const std::size_t next = end + match->empty();
    if (!options_.is_multiline || text.data() + next >= lines.data() + lines.size()) break;
    match = next_match(text, next);
  } while (match && match->data() < lines.data() + lines.size());
  return lines;
}

std::optional<std::string_view> Regex::next_matching_lines(std::string_view text, std::size_t from) const {
  const auto& [re2, prefilter, charge] = *engines_;
  while (from < text.size()) {
    const std::size_t candidate = prefilter.find(text.substr(from));
    if (candidate == none) return {};
    if (!prefilter.is_useful() || options_.is_multiline) return next_lines_by_automaton(text, from);
    const std::string_view line = lines_around(text, from + candidate, from + candidate);
    from = line.data() - text.data() + line.size();
    if (RE2::PartialMatch({line.data(), line.size() - line.ends_with('\n')}, re2)) return line;
  }
  return {};
}

}  // namespace envd::search
