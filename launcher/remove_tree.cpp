#include "launcher/remove_tree.hpp"

#include <sys/stat.h>

#include <vector>

#include "base/fd.hpp"
#include "base/utf8.hpp"

namespace envd::launcher {
namespace {

// A directory on the way down. Only the deepest is held open, so depth costs neither descriptors nor path length.
struct Level {
  ino_t inode;
  std::vector<std::string> names;  // still to remove
};

// Gives false for a directory that must be emptied first.
Result<bool> remove_name(int directory, const std::string& name) {
  if (::unlinkat(directory, name.c_str(), 0) == 0 || errno == ENOENT) return true;
  if (errno == EISDIR && ::unlinkat(directory, name.c_str(), AT_REMOVEDIR) == 0) return true;
  if (errno == ENOTEMPTY || errno == EEXIST) return false;
  return os_error(errno, "remove '{}'", printable(name));
}

// Moves `current` to a directory in it, and gives the new inode.
Result<ino_t> enter(Fd& current, const std::string& name) {
  TRY_LET(next, open_at(current ? current.get() : AT_FDCWD, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  current = std::move(next);
  struct stat status{};
  if (::fstat(current.get(), &status) < 0) return os_error(errno, "stat '{}'", printable(name));
  return status.st_ino;
}

Result<Level> descend(Fd& current, const std::string& name) {
  // If this chmod was needed and fails, the open below reports the error.
  std::ignore = ::fchmodat(current ? current.get() : AT_FDCWD, name.c_str(), 0700, 0);
  TRY_LET(inode, enter(current, name));
  TRY_LET(names, list_names(".", current.get()));
  return Level{inode, std::move(names)};
}

Result<> empty_directory(const std::string& path) {
  Fd current;
  std::vector<Level> levels;
  TRY_LET(top, descend(current, path));
  levels.push_back(std::move(top));
  while (levels.size() > 1 || !levels.back().names.empty()) {
    std::vector<std::string>& names = levels.back().names;
    if (names.empty()) {
      levels.pop_back();
      TRY_LET(parent, enter(current, ".."));
      if (parent != levels.back().inode) return fail(Code::internal, "a directory was moved meanwhile");
      continue;
    }
    TRY_LET(removed, remove_name(current.get(), names.back()));
    if (removed) {
      names.pop_back();
    } else {
      TRY_LET(inner, descend(current, names.back()));
      levels.push_back(std::move(inner));
    }
  }
  return {};
}

}  // namespace

Result<> remove_tree(const std::string& path) {
  while (true) {
    TRY_LET(removed, remove_name(AT_FDCWD, path));
    if (removed) return {};
    if (auto emptied = empty_directory(path); !emptied) return emptied.error().with_context(path);
  }
}

}  // namespace envd::launcher
