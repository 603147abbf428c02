#pragma once

#include <string>
#include <vector>

#include "base/fd.hpp"
#include "base/task.hpp"
#include "bridge/api/state_format.hpp"

namespace envd::bridge {

// The state directory: a file for each sandbox and snapshot, on disk before the call that changed it is answered.
// Callers keep the writes of one record in order. A Store with no directory keeps nothing.
class Store {
 public:
  Store() = default;
  // Makes the directory if need be, and locks it against other bridges.
  static Result<Store> open(const std::string& directory);

  bool is_durable() const { return !directory_.empty(); }

  // For start-up; they block. A file that cannot be used is logged and skipped, and set aside if it is damaged.
  Result<std::vector<SandboxRecord>> load_sandboxes() const;
  Result<std::vector<SnapshotRecord>> load_snapshots() const;

  Task<Result<>> save(const SandboxRecord& record) const;
  Task<Result<>> save(const SnapshotRecord& record) const;
  Task<Result<>> erase(const SandboxRecord& record) const;
  Task<Result<>> erase(const SnapshotRecord& record) const;

 private:
  // Removes the file if there is no content.
  Task<Result<>> write(std::string_view folder, std::string id, std::optional<std::string> content) const;

  std::string directory_;
  Fd lock_;
};

}  // namespace envd::bridge
