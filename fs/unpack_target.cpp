#include "fs/unpack_target.hpp"

#include "fs/path.hpp"

namespace envd::fs {

Result<> UnpackTarget::check_writable(std::string_view relative) const {
  if (!caller.trees().confines()) return {};
  const std::string real = join_path(real_path, relative);
  return fs::check_writable(caller, real, real);
}

UnpackCursor::UnpackCursor(UnpackTarget& target) : target_(target), held_{{"", target.top, target.is_new}} {}

UnpackCursor::~UnpackCursor() {
  while (!held_.empty()) leave();
}

Result<> UnpackCursor::go_to(std::string_view relative, std::optional<mode_t> mode) {
  const auto parts = components(relative);
  std::size_t shared = 0;
  while (shared < std::min(parts.size(), held_.size() - 1) && held_[shared + 1].name == parts[shared]) ++shared;
  while (held_.size() > shared + 1) leave();
  for (; shared < parts.size(); ++shared) {
    const std::string_view so_far(relative.begin(), parts[shared].end());
    TRY(enter(std::string(parts[shared]), so_far, mode && shared + 1 < parts.size() ? 0755 : mode));
  }
  return {};
}

Result<> UnpackCursor::enter(std::string name, std::string_view relative, std::optional<mode_t> mode) {
  const Place place = here().at(name, std::string(relative));
  auto directory = place.enter();
  if (!directory && directory.error().os_error == ENOENT && mode) {
    TRY(target_.check_writable(relative));
    directory = place.make_directory(*mode, target_.caller.owner);
    if (directory) {
      held_.push_back({std::move(name), std::move(*directory), true});
      return {};
    }
    if (directory.error().os_error == EEXIST) directory = place.enter();
  }
  if (!directory && directory.error().os_error == ENOTDIR) {
    const std::string_view what = place.read_link() ? "a symbolic link" : "not a directory";
    return Error(Code::invalid_argument, fmt::format("'{}', which is {}", relative, what), ENOTDIR);
  }
  TRY(directory);
  TRY_LET(status, directory->status(relative));
  const auto visit = target_.visited.find(id_of(status));
  const bool was_visited = visit != target_.visited.end();
  held_.push_back({std::move(name), std::move(*directory), here_is_new() || (was_visited && visit->second)});
  return was_visited || here_is_new() ? set_when_left(status.st_mode & 07777, status.st_mtim) : Result<>();
}

Result<> UnpackCursor::set_when_left(mode_t mode, timespec modified) {
  TRY_LET(status, here().status(held_.back().name));
  held_.back().wanted = {mode | (status.st_mode & S_ISGID), modified};
  // If this chmod fails, the operation that needed it will report an error.
  if (~status.st_mode & S_IRWXU) std::ignore = here().set_mode((status.st_mode & 07777) | S_IRWXU, "");
  return {};
}

void UnpackCursor::leave() {
  constexpr std::size_t node_size = 64;
  const Held left = std::move(held_.back());
  held_.pop_back();
  if (!left.wanted && !left.is_new) return;
  const auto status = left.directory.status("");
  if (!status) return;
  if (!held_.empty() && !here_is_new() && !target_.visited.contains(id_of(*status))) {
    // Over budget it is not recorded, so its mtime is lost if the archive returns to it.
    if (target_.charge.add(node_size, "directories")) target_.visited.emplace(id_of(*status), left.is_new);
  }
  if (!left.wanted) return;
  const auto [mode, modified] = *left.wanted;
  if (modified.tv_sec != status->st_mtim.tv_sec || modified.tv_nsec != status->st_mtim.tv_nsec) {
    std::ignore = left.directory.set_modified(modified, "");
  }
  if (mode != (status->st_mode & 07777)) std::ignore = left.directory.set_mode(mode, "");
}

}  // namespace envd::fs
