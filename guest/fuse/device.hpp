// The guest kernel's side of a FUSE mount. These block.
#pragma once

#include <cstdint>
#include <string>

#include "base/fd.hpp"
#include "rpc/mounts.hpp"

namespace envd::guest {

inline constexpr std::string_view host_mount_type = "fuse.envd";

// Mounts, and answers the kernel's INIT. Gives the device, which does not block. A kernel without
// FUSE is `unimplemented`.
Result<Fd> mount_fuse(const std::string& path, bool read_only);
// Forced and lazy: processes that still use the mount get errors.
void unmount_fuse(const std::string& path);

// Makes the kernel drop the mount's unused dentries.
void drop_cached_names(const std::string& path);
void drop_cached_node(int device, std::uint64_t node);
// Unlike the two functions above, this never blocks on a pending request.
void drop_cached_attributes(int device, std::uint64_t node);
void fail_request(int device, std::uint64_t unique, int error);

}  // namespace envd::guest
