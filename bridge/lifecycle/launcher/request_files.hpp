// A launcher outlives a bridge that crashes, so the next bridge's `kill` could race with its `create`. To detect that,
// a launcher's stdin is a locked file in the state directory: one that is still locked after a restart belongs to an
// orphaned launcher.
#pragma once

#include <list>
#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "base/task_group.hpp"
#include "base/time.hpp"

namespace envd::bridge {

struct RequestFile {
  Fd file;
  std::string path;  // empty if it is only in memory
};

// Without a directory, or where that cannot be written, requests are kept in memory: a full disk must not stop a kill.
class RequestFiles {
 public:
  // For start-up; it blocks. Orphans are waited for no longer than `limit`.
  Result<> recover(std::string directory, Duration limit);

  // Waits until no orphan's request names this sandbox or snapshot.
  Task<> until_settled(std::string_view id);
  Task<Result<RequestFile>> make(std::string request) const;
  // Call once the launcher has exited.
  static Task<> remove(std::string path);

 private:
  Task<> await_orphan(RequestFile orphan, std::string request, Duration limit);

  std::string directory_;
  std::list<std::string> orphaned_;
  Event settled_;
  TaskGroup waiting_;
};

}  // namespace envd::bridge
