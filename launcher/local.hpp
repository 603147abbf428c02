// Sandboxes that are only an agent process on this machine. Nothing is isolated.
#pragma once

#include "launcher/contract.hpp"

namespace envd::launcher {

extern const Launcher local_launcher;

}  // namespace envd::launcher
