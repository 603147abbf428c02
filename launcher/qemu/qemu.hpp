// Sandboxes that are QEMU microVMs.
#pragma once

#include "launcher/contract.hpp"

namespace envd::launcher {

extern const Launcher qemu_launcher;

}  // namespace envd::launcher
