#include "search/glob.hpp"

#include "fs/path.hpp"
#include "search/source_walk.hpp"

namespace envd::search {
namespace {

// The literal directory prefix of a pattern, such as "src/app/" of "src/app/**/*.ts". The walk starts there.
std::string_view fixed_directories(std::string_view pattern) {
  const std::string_view plain = pattern.substr(0, std::min(pattern.find_first_of("*?[{\\"), pattern.size() - 1));
  return plain.substr(0, plain.rfind('/') + 1);
}

}  // namespace

Result<GlobResult> glob(const fs::Caller& caller, const GlobQuery& query, const fs::Cancelled& cancelled) {
  if (query.pattern.empty()) return fail(Code::invalid_argument, "pattern is empty");
  const std::string_view fixed = fixed_directories(query.pattern);
  const bool is_absolute = fixed.starts_with('/') || fixed.starts_with("~/");
  Scope scope{.follows_gitignore = query.follows_gitignore};
  TRY(scope.filter.add_glob((fixed.empty() ? "" : "/") + query.pattern.substr(fixed.size())));

  TRY_LET(start, caller.expand(is_absolute ? fixed : query.path));
  TRY_LET(top, fs::resolve(caller, start));
  TRY(fs::open_directory(top));
  if (!fixed.empty()) {
    auto below = fs::resolve(caller, fs::clean_path(is_absolute ? start : fs::join_path(start, fixed)));
    const auto directory = below ? below->enter() : below.error();
    if (!directory) return fs::has_vanished(directory.error()) ? Result<GlobResult>(GlobResult()) : directory.error();
    top = std::move(*below);
  }

  TRY_LET(walk, SourceWalk::open(caller, top, scope));
  GlobResult result;
  for (std::size_t bytes = 0;;) {
    TRY_LET(has_more, walk.next(cancelled));
    if (!has_more) break;
    if (++result.total <= query.page.offset || std::ssize(result.paths) == query.page.limit) continue;
    std::string path = walk.current().path() + (walk.current().is_directory() ? "/" : "");
    bytes += path.size() + 1;
    if (result.paths.empty() || bytes <= query.page.max_bytes) result.paths.push_back(std::move(path));
  }
  result.unreadable = walk.unreadable();
  return result;
}

}  // namespace envd::search
