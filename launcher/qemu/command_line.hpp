// QEMU's command line for a template. Sockets are named relative to the sandbox's directory.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/template.hpp"

namespace envd::launcher::qemu {

inline constexpr int agent_port = 49983;
inline constexpr const char* qmp_socket = "qmp.sock";
inline constexpr const char* vhost_socket = "vhost.sock";

// `console` is a descriptor that QEMU will inherit.
Result<std::vector<std::string>> command_line(const Template& description, std::string_view token_hash, int console);

}  // namespace envd::launcher::qemu
