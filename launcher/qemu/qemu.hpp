// Sandboxes that are QEMU microVMs.
//
// A snapshot is a template directory with one more file, `memory`. It shares nothing with the template or the sandbox
// that it came from, and outlives both.
#pragma once

#include "launcher/contract.hpp"

namespace envd::launcher {

extern const Launcher qemu_launcher;

}  // namespace envd::launcher
