// NFS volumes, mounted by the system call itself: the image needs no mount.nfs, rpcbind or statd.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "base/task_group.hpp"

namespace envd::guest {

struct Volume {
  std::string source;  // "192.0.2.1:/name" or "[2001:db8::1]:/name"
  std::string path;
};

// The options for mount(2). Fails on a volume that could never be mounted.
Result<std::string> nfs_options(const Volume& volume);

class Volumes {
 public:
  // Mounts them side by side, within 10 s. One that is mounted already is mounted afresh only if its source or
  // `lifecycle` differs: a resumed guest's handles mean nothing to its new server. Call it once at a time.
  Task<Result<>> mount(std::vector<Volume> volumes, std::string lifecycle);

 private:
  Task<Result<>> mount_all(const std::vector<Volume>& volumes, const std::string& lifecycle);
  Task<> attempt(Volume volume, std::string lifecycle);

  std::map<std::string, Error> failures_;  // by path
  TaskGroup attempts_;                     // a mount cannot be called off, so these may outlast their call
};

}  // namespace envd::guest
