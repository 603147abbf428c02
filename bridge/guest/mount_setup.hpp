// What a sandbox has mounted, and telling its agent so.
#pragma once

#include <string>
#include <vector>

#include "bridge/guest/guest.hpp"
#include "rpc/json_object.hpp"
#include "rpc/mounts.hpp"

namespace envd::bridge {

// Of a host folder or a volume.
struct Mount {
  std::string path;       // in the guest
  std::string host_path;  // with no link in it
  std::string volume_id;
  std::string volume_name;
  bool read_only = false;

  bool is_volume() const { return !volume_id.empty(); }
  // What the agent knows it by. It tells the guest nothing of the host's paths.
  std::string key() const;
  bool operator==(const Mount&) const = default;
  // As state files have it.
  void describe(Fields& f) {
    f.required("path", path).add("hostPath", host_path).add("volumeID", volume_id).add("volumeName", volume_name);
    f.required("readOnly", read_only);
  }
};
using Mounts = std::vector<Mount>;

// The guest gets these and no others. It is safe to repeat, and `unimplemented` if this guest cannot mount.
Task<Result<>> set_up_mounts(Guest& guest, std::string token, Mounts mounts, Duration mount_timeout);
// Whether it could, with nothing changed.
Task<Result<>> check_can_mount(Guest& guest, std::string token);

}  // namespace envd::bridge
