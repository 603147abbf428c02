// The process that serves one folder to one guest: `envd-bridge mount-worker ...`.
//
// Descriptor 1 is the guest's stream, and 0 is a socket to the bridge. When the bridge shuts that socket down or dies,
// the worker hands over its state and exits. It writes only error messages to that socket.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/flags.hpp"

namespace envd::mounts {

inline constexpr std::string_view worker_command = "mount-worker";
// File names in a volume's directory.
inline constexpr std::string_view volume_files = "files";
inline constexpr std::string_view volume_ledger = "usage";

struct Assignment {
  std::string root;      // a --mount-root, or a volume's directory
  std::string relative;  // the folder's path below `root`, with no symlinks
  bool read_only = true;
  std::optional<std::uint64_t> volume_limit;
};

// The sandbox's id is there only for `ps`.
std::vector<std::string> worker_argv(const std::string& sandbox_id, const Assignment& assignment);
// `arguments` are those after `mount-worker`.
Result<> run_worker(Arguments arguments);

}  // namespace envd::mounts
