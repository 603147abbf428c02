// The process that serves a guest's vsock device to QEMU, and accepts the bridge's connections.
#pragma once

#include <optional>
#include <string>

#include "base/result.hpp"

namespace envd::launcher::qemu {

// Runs the envd-vsock that lies beside this program. Returns once QEMU can connect.
Result<> start_vsock_device(const std::string& directory);
// The agent's address.
std::string vsock_address(const std::string& directory);
Result<> kill_vsock_device(const std::string& directory);
// Why the device no longer works. Nothing if it does, or if the guest has none.
std::optional<std::string> vsock_device_failure(const std::string& directory);

}  // namespace envd::launcher::qemu
