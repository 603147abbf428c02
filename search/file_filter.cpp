#include "search/file_filter.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::search {
namespace {

// Each line is a type's names, then its glob.
constexpr std::string_view types = R"(
c h *.{c,h}
cmake {CMakeLists.txt,*.cmake}
cpp c++ *.{C,H,cc,cpp,cxx,h,hh,hpp,hxx,inl}
cs csharp *.cs
css *.{css,scss}
dart *.dart
docker {*Dockerfile*,Containerfile}
elixir *.{ex,exs,eex,heex}
go *.go
haskell *.{hs,lhs}
html *.{htm,html,ejs}
java *.{java,jsp}
js javascript jsx *.{js,jsx,cjs,mjs,vue}
json *.json
kotlin *.{kt,kts}
lua *.lua
make {[Mm]akefile,GNUmakefile,*.mk,*.mak}
md markdown *.{md,mdx,markdown}
php *.php
proto protobuf *.proto
py python *.{py,pyi}
r *.{r,R,Rmd}
ruby *.{rb,rake,gemspec}
rust rs *.rs
scala *.{scala,sbt}
sh bash *.{sh,bash,zsh}
sql *.sql
swift *.swift
toml *.toml
ts typescript tsx *.{ts,tsx,cts,mts}
txt *.txt
vue *.vue
xml *.{xml,xsd,xsl}
yaml yml *.{yml,yaml}
zig *.zig
)";

Result<> add_to(std::vector<GlobPattern>& patterns, std::string_view text) {
  constexpr std::size_t most = 1024;
  TRY_LET(expanded, expand_braces(text));
  for (const std::string& each : expanded) patterns.emplace_back(each);
  if (patterns.size() > most) return fail(Code::invalid_argument, "the globs make more than {} patterns", most);
  return {};
}

bool any_matches(const std::vector<GlobPattern>& patterns, Path path, bool is_directory) {
  return std::ranges::any_of(patterns, [&](const GlobPattern& each) { return each.matches(path, is_directory); });
}

}  // namespace

Result<> FileFilter::add_glob(std::string_view text) {
  if (text.empty()) return {};
  return text.starts_with('!') ? add_to(excluded_, text.substr(1)) : add_to(included_, text);
}

Result<> FileFilter::set_type(std::string_view name) {
  if (trim(name).empty()) return {};
  std::vector<std::string> known;
  for (const std::string_view line : lines(types)) {
    const std::vector<std::string_view> fields = words(line);
    if (std::count(fields.begin(), fields.end() - 1, to_lower(trim(name))) > 0) return add_to(of_type_, fields.back());
    known.emplace_back(fields.front());
  }
  return fail(Code::invalid_argument, "unknown type '{}'; give a glob, or one of: {}", excerpt(name), join(known, " "));
}

bool FileFilter::selects(Path path, bool is_directory) const {
  const auto includes = [&](const GlobPattern& each) {
    return each.is_for_directories() == is_directory && each.matches(path, is_directory);
  };
  return (included_.empty() ? !is_directory : std::ranges::any_of(included_, includes)) &&
         (of_type_.empty() || any_matches(of_type_, path, is_directory)) && !any_matches(excluded_, path, is_directory);
}

bool FileFilter::may_select_below(Path directory) const {
  const auto goes_on = [&](const GlobPattern& each) { return each.may_match_below(directory); };
  return (included_.empty() || std::ranges::any_of(included_, goes_on)) && !any_matches(excluded_, directory, true);
}

}  // namespace envd::search
