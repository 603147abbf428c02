// FUSE's operations on a tree.
#pragma once

#include <sys/uio.h>

#include <optional>
#include <span>

#include "bridge/mounts/worker/tree.hpp"

namespace envd::mounts {

// Receives each frame to send to the guest, as an iovec array.
using Output = std::function<void(std::span<iovec>)>;

// A session's user data.
struct Served {
  std::optional<Tree> tree;  // without one, every request fails
  Output output;
};

fuse_lowlevel_ops tree_operations();

}  // namespace envd::mounts
