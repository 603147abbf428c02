#pragma once

#include "base/fd.hpp"
#include "bridge/lifecycle/store.hpp"

namespace envd::bridge {

// A file for each sandbox and snapshot, synced before a write returns. Events are appended to one more, unsynced.
class StateDirectory final : public Store {
 public:
  // Creates the directory if needed, and locks out other bridges for as long as any process holds the descriptor.
  static Result<Fd> lock(const std::string& directory);
  // At least the newest `event_bytes` of events are kept, and at most twice that.
  StateDirectory(std::string directory, std::string shared_directory, std::size_t event_bytes)
      : directory_(std::move(directory)), shared_(std::move(shared_directory)), event_bytes_(event_bytes) {}

  bool is_durable() const override { return true; }

  // A file that cannot be used is logged and skipped, and set aside if it is damaged.
  Result<std::vector<SandboxRecord>> load_sandboxes() override;
  Result<std::vector<SnapshotRecord>> load_snapshots() override;
  std::string shared_snapshots_version() const override {
    return shared_.empty() ? "" : shared_ + "/snapshots.version";
  }
  Task<Result<std::vector<SnapshotRecord>>> load_shared_snapshots() override;
  std::string load_events() override;

  Task<Result<>> save(const SandboxRecord& record) override;
  Task<Result<>> save(const SnapshotRecord& record) override;
  Task<Result<>> erase(const SandboxRecord& record) override;
  Task<Result<>> erase(const SnapshotRecord& record) override;
  Task<Result<>> append_event(std::string line) override;

 private:
  Task<Result<>> save_shared(SnapshotRecord record) const;

  std::string directory_;
  std::string shared_;
  std::size_t event_bytes_;
};

}  // namespace envd::bridge
