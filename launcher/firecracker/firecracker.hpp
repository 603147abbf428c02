// Sandboxes that are Firecracker microVMs.
#pragma once

#include "launcher/contract.hpp"

namespace envd::launcher {

extern const Launcher firecracker_launcher;

}  // namespace envd::launcher
