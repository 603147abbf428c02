// Keeps one node's copy of some records, such as the secrets, in sync with a directory that other nodes change too.
//
// One file is both their lock and their version. A writer locks it, writes a new version and only then changes the
// records, so the others reload even if the writer dies midway. Until `share` is called, this is only a mutex.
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
  // The write lock: no other task or node changes the records until this is destroyed.
  struct Turn {
    Mutex::Lock local;
    std::optional<FileLock> shared;
  };

  explicit SharedRecords(Reload reload) : reload_(std::move(reload)) {}

  void share(std::string version_file) { path_ = std::move(version_file); }
  bool is_shared() const { return !path_.empty(); }

  // The initial load. It also makes other nodes reload, since an operator may have added record files by hand.
  Task<Result<>> load();
  // Picks up every change that completed before the call. If there is none, it reads only one small file.
  Task<Result<>> refresh();
  // Like `refresh`, but always reloads. For a caller that is about to delete files that no record refers to.
  Task<Result<>> reread();
  // Takes the write lock, and brings the copy up to date.
  Task<Result<Turn>> take_turn();

 private:
  Task<Result<Turn>> lock_and_catch_up(FileLock::Mode mode, TimePoint deadline);

  Reload reload_;
  std::string path_;
  std::optional<std::string> version_;
  Mutex changing_;
};

}  // namespace envd
