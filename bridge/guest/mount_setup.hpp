// A sandbox's mounts, and the calls that configure them in its agent.
#pragma once

#include <string>
#include <vector>

#include "bridge/guest/guest.hpp"
#include "rpc/json_object.hpp"
#include "rpc/mounts.hpp"

namespace envd::bridge {

// A mount of a host folder or a volume.
struct Mount {
  std::string path;       // in the guest
  std::string host_path;  // with symlinks resolved
  std::string volume_id;
  std::string volume_name;
  bool read_only = false;

  bool is_volume() const { return !volume_id.empty(); }
  // The id that the agent uses for the mount. It is a hash, so it reveals no host path to the guest.
  std::string key() const;
  bool operator==(const Mount&) const = default;
  // The format in state files.
  void describe(Fields& f) {
    f.required("path", path).add("hostPath", host_path).add("volumeID", volume_id).add("volumeName", volume_name);
    f.required("readOnly", read_only);
  }
};
using Mounts = std::vector<Mount>;

// Replaces the guest's mounts with these. Idempotent. Fails as `unimplemented` if this guest cannot mount.
Task<Result<>> set_up_mounts(Guest& guest, std::string token, Mounts mounts, Duration mount_timeout);
// Checks that the guest supports mounts, without changing anything.
Task<Result<>> check_can_mount(Guest& guest, std::string token);

}  // namespace envd::bridge
