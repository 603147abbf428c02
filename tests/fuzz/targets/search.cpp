// Patterns, ignore files and edits. The first line of an input is a pattern, and the rest a file.
#include <re2/re2.h>

#include "base/text.hpp"
#include "fs/replacement.hpp"
#include "fuzz.hpp"
#include "search/file_filter.hpp"
#include "search/grep_page.hpp"
#include "search/ignore_rules.hpp"

namespace envd::fuzz {
namespace {

// The prefilter and the search by blocks find what RE2 finds in each line alone.
void check_grep(std::string_view pattern, std::string_view text, bool ignores_case) {
  const auto regex = search::Regex::compile(pattern, {.ignores_case = ignores_case});
  if (!regex) return;
  const search::GrepQuery query{.page = {.limit = 1 << 20, .max_bytes = 1 << 30}};
  search::GrepPage page(query, *regex);
  page.begin_file("file");
  page.add_block(text);
  std::string found;
  for (const search::GrepFile& file : std::move(page).finish().files) {
    for (const search::GrepLine& line : file.lines) found += fmt::format("{} ", line.number);
  }

  RE2::Options options(RE2::Quiet);
  options.set_case_sensitive(!ignores_case);
  const RE2 plain(std::string(pattern), options);
  // These escapes can match differently in a single line than in the whole text.
  const bool looks_beyond_lines = contains(pattern, "\\A") || contains(pattern, "\\z") || contains(pattern, "\\C");
  if (!plain.ok() || looks_beyond_lines || contains(pattern, "(?")) return;
  std::string expected;
  for (int number = 1; !text.empty(); text = cut(text, '\n').second, ++number) {
    const std::string_view line = cut(text, '\n').first;
    if (RE2::PartialMatch({line.data(), line.size()}, plain)) expected += fmt::format("{} ", number);
  }
  REQUIRE_SAME(found, expected);
}

void check_search(std::string_view input) {
  const auto [pattern, text] = cut(input, '\n');
  check_grep(pattern, text, false);
  check_grep(pattern, text, true);

  const std::vector<std::string> path{"a", "b.c", "d"};
  search::IgnoreRules rules;
  if (rules.add_file(input, 0)) std::ignore = rules.ignores(path, false);
  // A directory is passed over only if nothing in it is wanted.
  search::FileFilter filter;
  if (filter.add_glob(pattern) && !pattern.starts_with('!') && filter.selects(path, false)) {
    REQUIRE(filter.may_select_below(search::Path(path).first(2)));
  }

  // An edit and its reverse leave every byte as it was.
  Charge charge;
  const auto there = fs::replace_in(text, {std::string(pattern), "\x01", true}, charge);
  if (!there || contains(input, "\x01") || contains(pattern, "\r") || contains(text, "\r\r")) return;
  const auto back = fs::replace_in(there->text, {"\x01", std::string(pattern), true}, charge);
  REQUIRE_SAME(back->text, text);
}

const Target search_target("search", check_search);

}  // namespace
}  // namespace envd::fuzz
