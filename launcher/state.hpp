// A launcher exits after each call, so all its state for a sandbox is in one directory: STATE/sandboxes/ID. Snapshots
// are STATE/snapshots/ID. Only this account may enter either parent.
#pragma once

#include <functional>
#include <string>

#include "base/fd.hpp"
#include "launcher/contract.hpp"

namespace envd::launcher {

// These are absolute, and need not exist yet.
Result<std::string> state_directory(std::string_view kind);
Result<std::string> sandboxes_directory();
Result<std::string> snapshots_directory();

// `mode` is as for flock. Fails with not_found if the directory is gone, or goes during the wait.
Result<Fd> lock_directory(const std::string& directory, int mode);

// Other calls that change the sandbox wait until this is destroyed.
struct LockedSandbox {
  std::string directory;
  Fd lock;
};
Result<LockedSandbox> lock_sandbox(const Request& request);

using DirectoryAction = std::function<Result<>(const std::string& directory)>;
using Inspection = std::function<GuestStatus(const std::string& directory)>;

// If `start` fails, `stop` ends what it started and nothing is left.
Result<> create_sandbox(const Request& request, const DirectoryAction& start, const DirectoryAction& stop);
// Succeeds even if the sandbox is partly created or missing.
Result<> destroy_sandbox(const Request& request, const DirectoryAction& stop);
// Answers `status`, without the lock. A sandbox that is still being created counts as running.
Result<GuestStatus> report_status(const Request& request, const Inspection& inspect);

}  // namespace envd::launcher
