// The process that serves one folder to one guest: `envd-bridge mount-worker ...`.
//
// Its descriptor 1 is the guest's stream, and 0 is a socket to the bridge. When the bridge shuts that or dies, the
// worker hands over and leaves. It writes there only why it cannot serve.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/flags.hpp"

namespace envd::mounts {

inline constexpr std::string_view worker_command = "mount-worker";
// In a volume's directory.
inline constexpr std::string_view volume_files = "files";
inline constexpr std::string_view volume_ledger = "usage";

struct Assignment {
  std::string root;      // the operator's, or a volume's directory
  std::string relative;  // the folder below it, which is reached through no link
  bool read_only = true;
  std::optional<std::uint64_t> volume_limit;
};

// The sandbox's id is for people who list processes.
std::vector<std::string> worker_argv(const std::string& sandbox_id, const Assignment& assignment);
// Takes what follows the command.
Result<> run_worker(Arguments arguments);

}  // namespace envd::mounts
