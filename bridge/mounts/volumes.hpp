// Folders that the bridge keeps for sandboxes: STATE/volumes/ID, with volume.json, the usage and the files. A volume
// exists for as long as its volume.json does.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "bridge/shared/shared_records.hpp"
#include "bridge/shared/storage.hpp"
#include "bridge/teams/team.hpp"

namespace envd::mounts {

struct Volume {
  std::string id;
  std::string name;
  std::string token;  // for the content calls
  std::string directory;
  std::uint64_t size_limit = 0;
  std::string team{operator_team};

  // The format of volume.json.
  void describe(Fields& f) { f.required("name", name).required("token", token).add("teamID", team); }
};
// Holding a VolumePtr prevents the volume's deletion.
using VolumePtr = std::shared_ptr<const Volume>;

class Volumes {
 public:
  using ById = std::map<std::string, VolumePtr, std::less<>>;

  // With no directory there are no volumes.
  Task<Result<>> load(Storage storage, std::uint64_t size_limit);
  Task<Result<>> refresh() { return records_.refresh(); }
  Resources size_of_each() const { return {.disk_mb = static_cast<std::int64_t>(size_limit_ >> 20)}; }
  Result<> check_offered() const;

  const ById& all() const { return volumes_; }
  Result<VolumePtr> find(std::string_view id_or_name, std::string_view team) const;
  // Finds a volume of any team. Returns null unless the token is that volume's.
  VolumePtr authenticate(std::string_view id_or_name, std::string_view token) const;
  // These two must not be cancelled. An empty name becomes the id.
  Task<Result<VolumePtr>> create(std::string name, std::string team);
  Task<Result<>> remove(std::string id);

 private:
  Task<Result<>> reload();
  Task<Result<>> remove_record(const std::string& id);

  std::string directory_;
  std::uint64_t size_limit_ = 0;
  ById volumes_;
  bool is_loaded_ = false;
  SharedRecords records_{[this] { return reload(); }};
};

}  // namespace envd::mounts
