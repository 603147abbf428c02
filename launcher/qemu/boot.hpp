// Starting a guest's processes, telling whether they still work, and ending them.
#pragma once

#include <string>

#include "launcher/contract.hpp"
#include "launcher/daemon.hpp"
#include "launcher/template.hpp"

namespace envd::launcher::qemu {

struct BootPlan {
  Template description;
  std::string token_hash;
  std::string memory;  // the file to restore; empty for a fresh boot
};

inline Daemon qemu_in(const std::string& directory) { return {directory, "qemu"}; }

// Gives the agent's address once QEMU runs. Waiting for the agent is the bridge's job.
Result<std::string> boot(const std::string& directory, const BootPlan& plan);
GuestStatus inspect(const std::string& directory);
Result<> kill_guest(const std::string& directory);

}  // namespace envd::launcher::qemu
