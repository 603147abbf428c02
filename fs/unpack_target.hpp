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
  // The directories that a cursor has made or given a time, and whether it made them. Those inside a new one go
  // without saying, so this stays small unless the archive is laid over an earlier copy.
  std::map<FileId, bool> visited;
  Charge charge;

  Result<> check_writable(std::string_view relative) const;
};

// A position in the target, which holds the directories on the way to it. Neighbours in an archive share most of that.
//
// A directory gets its mode and time as the cursor leaves it: the mode may forbid what is still to come, which would
// also change the time. If the archive comes back to it, it is opened up again, and afterwards left as it was found.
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
