#pragma once

#include <string>
#include <vector>

#include "base/task.hpp"
#include "bridge/lifecycle/record.hpp"

namespace envd::bridge {

// Persistent storage. A write that fails has changed nothing. Callers must serialize the writes of one record, and
// those of events. This base class stores nothing, and is used by a bridge with no state directory.
class Store {
 public:
  virtual ~Store() = default;

  virtual bool is_durable() const { return false; }

  // For start-up; they block.
  virtual Result<std::vector<SandboxRecord>> load_sandboxes() { return std::vector<SandboxRecord>(); }
  virtual Result<std::vector<SnapshotRecord>> load_snapshots() { return std::vector<SnapshotRecord>(); }
  // In a cluster, the records of complete snapshots are in the shared directory, and `load_snapshots` omits them.
  // Returns the path of their lock and version file, or an empty string outside a cluster.
  virtual std::string shared_snapshots_version() const { return {}; }
  virtual Task<Result<std::vector<SnapshotRecord>>> load_shared_snapshots() { co_return std::vector<SnapshotRecord>(); }
  // Lines, oldest first. Some may have been cut by a crash.
  virtual std::string load_events() { return {}; }

  virtual Task<Result<>> save(const SandboxRecord&) { co_return {}; }
  virtual Task<Result<>> save(const SnapshotRecord&) { co_return {}; }
  virtual Task<Result<>> erase(const SandboxRecord&) { co_return {}; }
  virtual Task<Result<>> erase(const SnapshotRecord&) { co_return {}; }
  virtual Task<Result<>> append_event([[maybe_unused]] std::string line) { co_return {}; }
};

}  // namespace envd::bridge
