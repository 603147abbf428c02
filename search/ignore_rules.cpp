#include "search/ignore_rules.hpp"

#include "base/text.hpp"

namespace envd::search {

Result<> IgnoreRules::add_file(std::string_view text, std::size_t depth) {
  for (text = strip_bom(text); !text.empty(); text = cut(text, '\n').second) {
    std::string_view line = cut(text, '\n').first;
    if (line.ends_with('\r')) line.remove_suffix(1);
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
    if (line.empty() || line.starts_with('#')) continue;
    const bool is_exception = line.starts_with('!');
    line.remove_prefix(is_exception ? 1 : 0);
    if (contains(fmt::format("/{}/", line), "/./") || contains(line, "//")) continue;  // never in a git path
    GlobPattern pattern(line);
    TRY(charge_.add(pattern.footprint(), "the rules of .gitignore"));
    rules_.push_back({std::move(pattern), depth, is_exception});
  }
  return {};
}

void IgnoreRules::return_to(std::size_t depth) {
  for (; !rules_.empty() && rules_.back().depth > depth; rules_.pop_back()) {
    charge_.force(charge_.bytes() - rules_.back().pattern.footprint());
  }
  while (!repositories_.empty() && repositories_.back() > depth) repositories_.pop_back();
}

bool IgnoreRules::ignores(Path path, bool is_directory) const {
  const std::size_t top = repositories_.empty() ? 0 : repositories_.back();
  for (auto rule = rules_.rbegin(); rule != rules_.rend() && rule->depth >= top; ++rule) {
    if (rule->pattern.matches(path.subspan(rule->depth), is_directory)) return !rule->is_exception;
  }
  return false;
}

}  // namespace envd::search
