#include "search/source_walk.hpp"

#include "fs/path.hpp"

namespace envd::search {
namespace {

constexpr std::size_t largest_ignore_file = 1 << 20;

bool is_repository(const fs::Directory& directory) { return static_cast<bool>(directory.at(".git", "").status()); }

// Empty if the file cannot be read. Like git, this does not follow a link.
std::string text_of(const fs::Directory& directory, const char* name) {
  const auto file = fs::TextFile::open(directory.at(name, name));
  auto text = file ? read_all(file->fd(), largest_ignore_file) : file.error();
  return text ? std::move(*text) : "";
}

}  // namespace

Result<SourceWalk> SourceWalk::open(const fs::Caller& caller, const fs::Resolved& top, const Scope& scope) {
  TRY_LET(directory, fs::open_directory(top));
  TRY_LET(tree, fs::TreeWalk::open(directory, top.path()));
  SourceWalk walk(std::move(tree), scope);
  walk.is_in_kernel_files_ = is_pseudo(directory.filesystem());
  if (scope.follows_gitignore && !is_repository(directory)) TRY(walk.read_rules_above(caller, top.real_path));
  walk.top_depth_ = walk.names_.size();
  TRY(walk.read_rules(directory));
  return walk;
}

// Reads the ignore rules from the enclosing repository's root down to the top, if the caller may access them.
Result<> SourceWalk::read_rules_above(const fs::Caller& caller, const std::string& real_path) {
  std::vector<std::pair<fs::Directory, std::string>> above;  // each with its child's name
  for (std::string path = real_path; above.empty() || !is_repository(above.back().first);) {
    if (path == "/") return {};
    std::string name(fs::base_name(path));
    path = fs::clean_path(path.append("/.."));
    const auto place = fs::resolve(caller, path);
    auto directory = place ? place->enter() : place.error();
    if (!directory) return {};
    above.emplace_back(std::move(*directory), std::move(name));
  }
  for (; !above.empty(); above.pop_back()) {
    TRY(read_rules(above.back().first));
    names_.push_back(above.back().second);
    // The caller asked for an ignored path, such as a package in node_modules, so drop the outer rules: one like "*"
    // would hide all of it.
    if (rules_.ignores(names_, true)) rules_.enter_repository(names_.size());
  }
  return {};
}

Result<> SourceWalk::read_rules(const fs::Directory& directory) {
  if (!scope_.follows_gitignore) return {};
  if (is_repository(directory)) {
    rules_.enter_repository(names_.size());
    if (const auto info = directory.below(".git/info")) TRY(rules_.add_file(text_of(*info, "exclude"), names_.size()));
  }
  return rules_.add_file(text_of(directory, ".gitignore"), names_.size());
}

Result<> SourceWalk::enter() {
  const auto directory = walk_.place().enter();
  if (directory && !is_in_kernel_files_ && is_pseudo(directory->filesystem())) return {};
  auto entered = directory ? walk_.enter(*directory) : directory.error();
  if (entered) return read_rules(*directory);
  if (entered.error().code == Code::resource_exhausted) return entered;
  unreadable_ += !fs::has_vanished(entered.error());
  return {};
}

Result<bool> SourceWalk::next(const fs::Cancelled& cancelled) {
  while (!cancelled) {
    if (std::exchange(enters_next_, false)) TRY(enter());
    if (!walk_.next()) return false;
    names_.resize(top_depth_ + walk_.depth());
    names_.back() = walk_.name();
    rules_.return_to(names_.size() - 1);

    const Path below_top = Path(names_).subspan(top_depth_);
    const bool is_directory = walk_.is_directory();
    const bool is_selected = scope_.filter.selects(below_top, is_directory);
    const bool leads_on = is_directory && scope_.filter.may_select_below(below_top);
    if ((!is_selected && !leads_on) || walk_.name() == ".git" || rules_.ignores(names_, is_directory)) continue;
    enters_next_ = leads_on;
    if (is_selected) return true;
  }
  return fail(Code::canceled, "the search was cancelled");
}

}  // namespace envd::search
