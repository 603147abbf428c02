// Snapshots and forks. As with the Fleet, these calls must not be cancelled.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "bridge/api/fleet.hpp"

namespace envd::bridge {

class Snapshots {
 public:
  Snapshots(Fleet& fleet, const Store& store, const Launcher& launcher, Operations& operations)
      : fleet_(fleet), store_(store), launcher_(launcher), operations_(operations) {}

  Result<> recover();
  // With no state directory, has the launcher forget them all.
  Task<> close();

  std::vector<const SnapshotRecord*> all() const;
  // A name means the newest snapshot that was given it.
  const SnapshotRecord* find(std::string_view id_or_name) const;

  Task<Result<SnapshotRecord>> take(const Held& source, std::string name);
  Task<Result<>> remove(std::string id_or_name);
  Task<Result<SandboxPtr>> restore(std::string id_or_name, SandboxRecord wish, Lifetime lifetime);
  Task<Result<>> roll_back(const Held& held, std::string id_or_name);
  // One snapshot, restored `count` times side by side and then forgotten. The source is let go before the restores.
  Task<Result<std::vector<Result<SandboxPtr>>>> fork(Held source, std::size_t count, Lifetime lifetime);

 private:
  struct Entry {
    SnapshotRecord record;
    std::size_t users = 0;
    Event released;
  };
  class Use;

  Result<std::shared_ptr<Entry>> entry(std::string_view id_or_name) const;
  Task<Result<SnapshotRecord>> capture(const Held& source);
  Task<Result<>> discard(SnapshotRecord record);

  Fleet& fleet_;
  const Store& store_;
  const Launcher& launcher_;
  Operations& operations_;
  std::map<std::string, std::shared_ptr<Entry>, std::less<>> entries_;
};

}  // namespace envd::bridge
