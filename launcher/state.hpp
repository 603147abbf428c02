// A launcher exits after each call, so all that it knows of a sandbox is in one directory: STATE/sandboxes/ID.
// Snapshots are STATE/snapshots/ID. Only this account may enter either parent.
#pragma once

#include <functional>
#include <string>

#include "base/fd.hpp"
#include "launcher/contract.hpp"

namespace envd::launcher {

// Both are absolute, and need not exist yet.
Result<std::string> sandboxes_directory();
Result<std::string> snapshots_directory();

// Other calls that change the sandbox wait until this is destroyed.
struct LockedSandbox {
  std::string directory;
  Fd lock;
};
Result<LockedSandbox> lock_sandbox(Request& request);

using DirectoryAction = std::function<Result<>(const std::string& directory)>;

// If `start` fails, `stop` ends what it started and nothing is left.
Result<> create_sandbox(Request& request, const DirectoryAction& start, const DirectoryAction& stop);
// Succeeds however much of the sandbox exists.
Result<> destroy_sandbox(Request& request, const DirectoryAction& stop);
// Answers `status`, without the lock. A sandbox that is still being created counts as running.
Result<> report_status(Request& request, JsonWriter& answer, GuestStatus (*inspect)(const std::string& directory));

}  // namespace envd::launcher
