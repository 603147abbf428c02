// QEMU's command line for a template. Files and sockets are named relative to the sandbox's directory.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/microvm/vmm.hpp"

namespace envd::launcher::qemu {

inline constexpr const char* qmp_socket = "qmp.sock";
inline constexpr const char* vhost_socket = "vhost.sock";

// QEMU's name for a microvm's main memory.
inline constexpr std::string_view ram_block = "microvm.ram";

// The numbers are descriptors that QEMU will inherit.
struct Inputs {
  std::string token_hash;
  int console = -1;
  int incoming = -1;  // a migration stream to load
  int ram = -1;       // the pages that were taken out of that stream
};

Result<std::vector<std::string>> command_line(const Template& description, const Inputs& inputs);

}  // namespace envd::launcher::qemu
