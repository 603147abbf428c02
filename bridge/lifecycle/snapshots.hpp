// Snapshots and forks. As with the Fleet, these calls must not be cancelled.
//
// A snapshot's record is saved before the launcher takes it, and is `complete` only while the snapshot is listed. An
// incomplete snapshot is deleted once it is unused, now or after a restart.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "bridge/lifecycle/fleet.hpp"
#include "bridge/shared/shared_records.hpp"

namespace envd::bridge {

struct ForkRequest {
  std::size_t count = 1;
  Timeout timeout;
  Idempotency idempotency;
};

class Snapshots {
 public:
  Snapshots(Fleet& fleet, FleetParts parts, Duration retry_interval)
      : fleet_(fleet), parts_(parts), retry_interval_(retry_interval) {}

  // Call after Fleet::recover.
  Result<> recover();
  // Reloads the snapshots that other nodes have changed.
  Task<Result<>> refresh() { return records_.refresh(); }
  // If the store is not durable, has the launcher delete all snapshots.
  Task<> close();

  std::vector<const SnapshotRecord*> all() const;
  // A name means the newest snapshot that was given it.
  const SnapshotRecord* find(std::string_view id_or_name, std::string_view team = operator_team) const;
  // Like `find`, but returns the id, or fails as `not_found`.
  Result<std::string> id_of(std::string_view id_or_name, std::string_view team) const;

  Task<Result<SnapshotRecord>> take(std::string sandbox_id, std::string name, bool keep_memory = true);
  // Older snapshots with the same name lose that name, and remain reachable by id.
  Task<Result<>> remove(std::string id_or_name);
  Task<Result<SandboxPtr>> restore(std::string id_or_name, SandboxRecord record, request::Create request);
  Task<Result<>> roll_back(std::string sandbox_id, std::string id_or_name, std::optional<NetworkRules> network = {});
  // Takes one snapshot, restores the copies concurrently, and deletes it. The source is unlocked before the restores.
  Task<Result<std::vector<Result<SandboxPtr>>>> fork(std::string sandbox_id, ForkRequest request);

 private:
  struct Entry {
    SnapshotRecord record;
    bool is_saved_here = false;  // it dates from before the node joined a cluster, and is yet to be shared
    std::size_t users = 0;
    Event released;
  };
  using EntryPtr = std::shared_ptr<Entry>;
  class Use;

  Result<EntryPtr> entry(std::string_view id_or_name) const;
  Task<Result<SnapshotRecord>> capture(const Held& source, bool keep_memory);
  Task<Result<>> reload();
  Task<Result<>> publish(EntryPtr entry);
  Task<Result<EntryPtr>> unlist(std::string id_or_name);
  Task<Result<>> amend(EntryPtr entry, SnapshotRecord record);
  Task<Result<>> keep_during_recovery(EntryPtr origin, std::string sandbox_id);
  Task<Result<>> discard(EntryPtr entry);
  Task<Result<>> discard(SnapshotRecord record);
  Task<> discard_later(SnapshotRecord record);

  Fleet& fleet_;
  FleetParts parts_;
  Duration retry_interval_;
  std::map<std::string, EntryPtr, std::less<>> listed_;
  SharedRecords records_{[this] { return reload(); }};
  TaskGroup retries_;
};

}  // namespace envd::bridge
