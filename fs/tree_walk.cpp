#include "fs/tree_walk.hpp"

#include <dirent.h>

#include <algorithm>
#include <cstring>

#include "fs/kernel.hpp"
#include "fs/path.hpp"

namespace envd::fs {

Result<TreeWalk> TreeWalk::open(int top, std::string path, LinkOwners link_owners) {
  TreeWalk walk;
  walk.top_path_ = std::move(path);
  walk.link_owners_ = std::move(link_owners);
  TRY(walk.push(top, "."));
  return walk;
}

Result<> TreeWalk::enter() {
  if (depth() >= most_levels) {
    return fail(Code::failed_precondition, "'{}' is more than {} directories deep", top_path_, most_levels);
  }
  return push(directory(), name_);
}

Result<> TreeWalk::push(int parent, const std::string& name) {
  const std::string shown = path();
  TRY_LET(opened, open_name(parent, name, O_RDONLY | O_DIRECTORY, shown));
  TRY(link_owners_.may_access(opened.get(), R_OK | X_OK, shown));
  Level level{.fd = std::move(opened), .prefix_size = relative_path_.size()};
  const int error = for_each_name(level.fd.get(), [&level](std::string_view found, unsigned char type) {
    level.records += static_cast<char>(type);
    level.order.push_back(level.records.size());
    level.records.append(found).push_back('\0');
  });
  if (error != 0) return path_error(error, "list", shown);
  std::sort(level.order.begin(), level.order.end(), [text = level.records.data()](std::uint32_t a, std::uint32_t b) {
    return std::strcmp(text + a, text + b) < 0;
  });
  levels_.push_back(std::move(level));
  return {};
}

bool TreeWalk::next(bool revisit) {
  is_revisit_ = false;
  while (!is_revisit_ && levels_.back().visited == levels_.back().order.size()) {
    if (depth() == 1) return false;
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
  const auto status = status_at(directory(), name_, name_);
  return status && (status->st_mode & S_IFMT) == type;
}

bool has_vanished(const Error& error) {
  return error.os_error == ENOENT || error.os_error == ENOTDIR || error.os_error == ELOOP || error.os_error == ESRCH;
}

}  // namespace envd::fs
