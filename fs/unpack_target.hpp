#pragma once

#include <ctime>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/budget.hpp"
#include "fs/resolve.hpp"

namespace envd::fs {

// The directory that an archive is unpacked into.
struct UnpackTarget {
  const Caller& caller;
  Directory top;
  std::string real_path;
  bool is_new;
  // The directories that a cursor has created or set a time on, and whether it created them. Those inside a new
  // directory are not recorded, so this stays small unless the archive is unpacked over an earlier copy.
  std::map<FileId, bool> visited;
  Charge charge;

  Result<> check_writable(std::string_view relative) const;
};

// A position in the target, which keeps its ancestor directories open, since adjacent entries share most of them.
//
// A directory's mode and mtime are set when the cursor leaves it: the mode may forbid adding entries, and adding them
// changes the mtime. If the archive returns to it, it is made writable again, and restored afterwards.
class UnpackCursor {
 public:
  explicit UnpackCursor(UnpackTarget& target);
  UnpackCursor(const UnpackCursor&) = delete;
  UnpackCursor& operator=(const UnpackCursor&) = delete;
  ~UnpackCursor();

  // `relative` is clean. With a mode, what is missing is made: the last directory with that mode, the others 0755.
  // A link or a file on the way is ENOTDIR, with the reason as its message.
  Result<> go_to(std::string_view relative, std::optional<mode_t> mode);
  const Directory& here() const { return held_.back().directory; }
  bool here_is_new() const { return held_.back().is_new; }
  Result<> set_when_left(mode_t mode, timespec modified);

 private:
  struct Attributes {
    mode_t mode;
    timespec modified;
  };
  struct Held {
    std::string name;
    Directory directory;
    bool is_new = false;
    std::optional<Attributes> wanted;
  };

  Result<> enter(std::string name, std::string_view relative, std::optional<mode_t> mode);
  void leave();

  UnpackTarget& target_;
  std::vector<Held> held_;  // from the top down
};

}  // namespace envd::fs
