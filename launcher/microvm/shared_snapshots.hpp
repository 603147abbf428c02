// Snapshots that several nodes restore. The shared directory has a whole copy of each. A guest's files are hard links,
// so a node makes a copy of its own at the first restore, and keeps that for as long as the shared one exists.
#pragma once

#include <string>

#include "base/result.hpp"

namespace envd::launcher {

// `local` is the snapshot's directory on this node, and `shared` the parent of the shared ones. All three are
// idempotent.
Result<> export_snapshot(const std::string& local, const std::string& shared);
// Does nothing if this node has it, or if there is no shared one.
Result<> import_snapshot(const std::string& local, const std::string& shared);
Result<> remove_shared_snapshot(const std::string& local, const std::string& shared);

// Removes this node's copies of snapshots that another node has deleted. Failures are logged.
void sweep_snapshot_copies();

}  // namespace envd::launcher
