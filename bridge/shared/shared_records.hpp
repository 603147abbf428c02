// Keeps one node's copy of some records, such as the secrets, in step with a directory that other nodes change too.
//
// One file is both their lock and their version. A writer locks it, gives it a new version and only then changes the
// records, so whenever a writer dies, the others read the records again. Until `share`, this is only a mutex.
#pragma once

#include <functional>
#include <optional>

#include "base/event.hpp"
#include "bridge/shared/file_lock.hpp"

namespace envd {

class SharedRecords {
 public:
  // Replaces the copy with what the directory holds. It may be cancelled.
  using Reload = std::function<Task<Result<>>()>;
  // Nobody else changes the records while this lives.
  struct Turn {
    Mutex::Lock local;
    std::optional<FileLock> shared;
  };

  explicit SharedRecords(Reload reload) : reload_(std::move(reload)) {}

  void share(std::string version_file) { path_ = std::move(version_file); }
  bool is_shared() const { return !path_.empty(); }

  // The first reading. Other nodes then read the records again too, since an operator may have moved some in.
  Task<Result<>> load();
  // Afterwards the copy has every change that was complete before. With none to catch up on, it reads one small file.
  Task<Result<>> refresh();
  // The same, whatever the version says: for a caller that is about to delete what the records do not name.
  Task<Result<>> reread();
  // The copy is fresh when the turn begins.
  Task<Result<Turn>> take_turn();

 private:
  Task<Result<Turn>> lock_and_catch_up(FileLock::Mode mode, TimePoint deadline);

  Reload reload_;
  std::string path_;
  std::optional<std::string> version_;
  Mutex changing_;
};

}  // namespace envd
