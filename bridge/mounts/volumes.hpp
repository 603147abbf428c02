// Folders that the bridge keeps for sandboxes: STATE/volumes/ID, with volume.json, the usage and the files. A volume
// exists for as long as its volume.json does.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/event.hpp"
#include "base/result.hpp"

namespace envd::mounts {

struct Volume {
  std::string id;
  std::string name;
  std::string token;  // for the content calls
  std::string directory;
  std::uint64_t size_limit = 0;
};
// Whoever holds one keeps the volume from being deleted.
using VolumePtr = std::shared_ptr<const Volume>;

class Volumes {
 public:
  using ById = std::map<std::string, VolumePtr, std::less<>>;

  // It blocks. With no state directory there are no volumes.
  Result<> load(const std::string& state_directory, std::uint64_t size_limit);
  Result<> check_offered() const;

  const ById& all() const { return volumes_; }
  Result<VolumePtr> find(std::string_view id_or_name) const;
  // These two must not be cancelled. An empty name becomes the id.
  Task<Result<VolumePtr>> create(std::string name);
  Task<Result<>> remove(std::string id);

 private:
  std::string directory_;
  std::uint64_t size_limit_ = 0;
  ById volumes_;
  Mutex creating_;
};

}  // namespace envd::mounts
