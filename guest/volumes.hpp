// NFS volumes, mounted directly with mount(2): the image needs no mount.nfs, rpcbind or statd.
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
  // Mounts the volumes concurrently, with a 10 s timeout. An existing mount is replaced only if its source or
  // `lifecycle` differs: a resumed guest's file handles are stale on its new server. Calls must not overlap.
  Task<Result<>> mount(std::vector<Volume> volumes, std::string lifecycle);

 private:
  Task<Result<>> mount_all(const std::vector<Volume>& volumes, const std::string& lifecycle);
  Task<> attempt(Volume volume, std::string lifecycle);

  std::map<std::string, Error> failures_;  // by path
  TaskGroup attempts_;                     // mount(2) cannot be cancelled, so these may outlast their call
};

}  // namespace envd::guest
