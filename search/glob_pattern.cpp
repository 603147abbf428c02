#include "search/glob_pattern.hpp"

#include <fnmatch.h>

#include "base/budget.hpp"
#include "base/text.hpp"
#include "fs/path.hpp"

namespace envd::search {
namespace {

constexpr std::size_t none = std::string_view::npos;
constexpr std::string_view special = "*?[]\\";

// The offsets of the first group's "{", its own commas and its "}". Empty if there is no group with a comma.
std::vector<std::size_t> first_group(std::string_view text) {
  std::vector<std::vector<std::size_t>> open;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '{') {
      open.push_back({at});
    } else if (!open.empty() && (text[at] == ',' || text[at] == '}')) {
      open.back().push_back(at);
      if (text[at] == '}' && open.back().size() > 2) return open.back();
      if (text[at] == '}') open.pop_back();
    }
  }
  return {};
}

}  // namespace

GlobPattern::Segment::Segment(std::string_view name)
    : text(name),
      is_any_depth(name == "**"),
      prefix_size(std::min(name.find_first_of(special), name.size())),
      suffix_size(prefix_size == name.size() ? 0 : name.size() - 1 - name.find_last_of(special)) {}

bool GlobPattern::Segment::matches(const std::string& name) const {
  const std::string_view pattern = text;
  if (prefix_size == pattern.size()) return name == pattern;
  return name.starts_with(pattern.substr(0, prefix_size)) &&
         name.ends_with(pattern.substr(pattern.size() - suffix_size)) && ::fnmatch(text.c_str(), name.c_str(), 0) == 0;
}

GlobPattern::GlobPattern(std::string_view text)
    : is_anchored_(contains(text.substr(0, text.size() - 1), "/")), is_for_directories_(text.ends_with('/')) {
  for (const std::string_view name : fs::components(text)) segments_.emplace_back(name);
  // "a/**" is all that is in a, but not a itself.
  if (is_anchored_ && !segments_.empty() && segments_.back().is_any_depth) segments_.emplace_back("*");
}

bool GlobPattern::matches(Path path, bool is_directory) const {
  if (segments_.empty() || (is_for_directories_ && !is_directory)) return false;
  if (!is_anchored_) return segments_.front().matches(path.back());
  // After a mismatch, only the most recent ** needs to backtrack, by consuming one more name.
  std::size_t segment = 0;
  std::size_t retry_segment = none;
  std::size_t retry_name = 0;
  for (std::size_t name = 0; name < path.size();) {
    if (segment < segments_.size() && segments_[segment].is_any_depth) {
      retry_segment = ++segment;
      retry_name = name;
    } else if (segment < segments_.size() && segments_[segment].matches(path[name])) {
      ++segment;
      ++name;
    } else if (retry_segment != none) {
      segment = retry_segment;
      name = ++retry_name;
    } else {
      return false;
    }
  }
  return segment == segments_.size();
}

bool GlobPattern::may_match_below(Path directory) const {
  if (!is_anchored_) return true;
  for (std::size_t at = 0; at < std::min(directory.size(), segments_.size()); ++at) {
    if (segments_[at].is_any_depth) return true;
    if (!segments_[at].matches(directory[at])) return false;
  }
  return directory.size() < segments_.size();
}

std::size_t GlobPattern::footprint() const {
  std::size_t bytes = sizeof *this + segments_.capacity() * sizeof(Segment);
  for (const Segment& segment : segments_) bytes += heap_size(segment.text);
  return bytes;
}

Result<std::vector<std::string>> expand_braces(std::string_view text) {
  constexpr std::size_t longest = 4096;
  constexpr std::size_t most = 256;
  if (text.size() > longest) return fail(Code::invalid_argument, "a glob may have at most {} bytes", longest);
  std::vector<std::string> patterns{std::string(text)};
  for (std::size_t next = 0; next < patterns.size();) {
    const std::vector<std::size_t> marks = first_group(patterns[next]);
    if (marks.empty()) {
      ++next;
      continue;
    }
    if (patterns.size() + marks.size() - 2 > most) {
      return fail(Code::invalid_argument, "a glob's braces may make at most {} patterns", most);
    }
    const std::string whole = std::exchange(patterns[next], patterns.back());
    patterns.pop_back();
    for (std::size_t mark = 1; mark < marks.size(); ++mark) {
      const std::size_t from = marks[mark - 1] + 1;
      patterns.push_back(whole.substr(0, marks.front()) + whole.substr(from, marks[mark] - from) +
                         whole.substr(marks.back() + 1));
    }
  }
  return patterns;
}

}  // namespace envd::search
