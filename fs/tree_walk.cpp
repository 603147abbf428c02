#include "fs/tree_walk.hpp"

#include <dirent.h>

#include <algorithm>
#include <cstring>

#include "fs/path.hpp"

namespace envd::fs {

constexpr std::size_t index_size = sizeof(std::uint32_t);

Result<TreeWalk> TreeWalk::open(Directory top, std::string path, WhenFull when_full) {
  TreeWalk walk;
  walk.when_full_ = when_full;
  walk.top_path_ = std::move(path);
  TRY(walk.enter(std::move(top)));
  return walk;
}

Result<> TreeWalk::enter() {
  TRY_LET(current, place().enter());
  return enter(std::move(current));
}

Result<> TreeWalk::enter(Directory current) {
  if (depth() >= max_levels) {
    return fail(Code::failed_precondition, "'{}' is more than {} directories deep", top_path_, max_levels);
  }
  Level level{.directory = std::move(current), .prefix_size = relative_path_.size(), .charged_before = charge_.bytes()};
  auto listed = read_names(level);
  charge_.force(level.charged_before + (listed ? level.records.size() + level.order.size() * index_size : 0));
  TRY(listed);
  std::sort(level.order.begin(), level.order.end(), [text = level.records.data()](std::uint32_t a, std::uint32_t b) {
    return std::strcmp(text + a, text + b) < 0;
  });
  levels_.push_back(std::move(level));
  return {};
}

Result<> TreeWalk::read_names(Level& level) {
  const std::string shown = path();
  Result<> fits;
  const auto keep = [&](std::string_view found, unsigned char type) {
    if (fits && !level.order.empty()) fits = charge_.add(found.size() + 2 + index_size, "the names in this directory");
    if (!fits) return;
    level.records += static_cast<char>(type);
    level.order.push_back(level.records.size());
    level.records.append(found).push_back('\0');
  };
  TRY(level.directory.for_each_name(keep, shown));
  if (fits) return {};
  if (when_full_ == WhenFull::fail) return fits.error().with_context(fmt::format("cannot list '{}'", shown));
  has_left_names_out_ = true;
  if (const std::size_t half = level.order.size() / 2; half > 0) {  // the other half is room for the levels below
    level.records.resize(level.order[half] - 1);
    level.order.resize(half);
    level.records.shrink_to_fit();
    level.order.shrink_to_fit();
  }
  return {};
}

bool TreeWalk::next(bool revisit) {
  is_revisit_ = false;
  while (!is_revisit_ && levels_.back().visited == levels_.back().order.size()) {
    if (depth() == 1) return false;
    charge_.force(levels_.back().charged_before);
    levels_.pop_back();
    is_revisit_ = revisit;
  }
  if (!is_revisit_) ++levels_.back().visited;
  show_current();
  return true;
}

void TreeWalk::show_current() {
  const Level& level = levels_.back();
  const std::uint32_t at = level.order[level.visited - 1];
  type_ = level.records[at - 1];
  name_ = level.records.data() + at;
  relative_path_.resize(level.prefix_size);
  if (!relative_path_.empty()) relative_path_ += '/';
  relative_path_ += name_;
}

std::string TreeWalk::path() const { return join_path(top_path_, relative_path_); }

bool TreeWalk::has_type(mode_t type) const {
  if (type_ != DT_UNKNOWN) return type_ == IFTODT(type);
  const auto status = place().status();
  return status && (status->st_mode & S_IFMT) == type;
}

bool has_vanished(const Error& error) {
  return error.os_error == ENOENT || error.os_error == ENOTDIR || error.os_error == ELOOP || error.os_error == ESRCH;
}

}  // namespace envd::fs
