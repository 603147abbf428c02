// The mounts that a create or a registration asks for: CubeSandbox's metadata["host-mount"], and `volumeMounts`.
#pragma once

#include <optional>

#include "bridge/api/bodies.hpp"
#include "bridge/api/call.hpp"

namespace envd::bridge {

inline constexpr const char* host_mount_key = "host-mount";

struct MountPlan {
  Mounts mounts;
  std::vector<mounts::VolumePtr> volumes;  // holding these blocks their deletion
};

// The requested mounts, before they are checked against the host. A kind that the call omits is inherited.
struct MountRequest {
  struct Folder {
    std::string path;
    std::string host_path;
    std::optional<bool> read_only;

    // Closed, so that a misspelt readOnly cannot give a writable mount.
    void describe(Fields& f) {
      f.required("hostPath", host_path).required("mountPath", path).add("readOnly", read_only).closed_unless_empty();
    }
  };
  std::optional<std::vector<Folder>> folders;
  std::optional<Mounts> volumes;  // the id may be a name
};

Result<MountRequest> to_mount_request(const SandboxBody& body);
Task<Result<MountPlan>> plan_mounts(Services& services, Team owner, MountRequest request, Mounts inherited);

}  // namespace envd::bridge
