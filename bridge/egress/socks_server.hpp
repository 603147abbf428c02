// A SOCKS5 proxy that enforces the operator's egress rules on a host program, such as the one that pulls images.
#pragma once

#include <functional>
#include <string_view>

#include "bridge/egress/context.hpp"

namespace envd::egress {

// Runs until it is cancelled. SOCKS cannot carry the reason for a refusal, so that goes to `report`.
Task<> serve_socks(Fd listener, const Options& options, std::function<void(std::string_view)> report);

}  // namespace envd::egress
