// A SOCKS5 proxy that holds a program on the host, such as the one that pulls images, to the operator's rules.
#pragma once

#include <functional>
#include <string_view>

#include "bridge/egress/context.hpp"

namespace envd::egress {

// Runs until it is cancelled. SOCKS cannot say why it refuses, so `report` is told.
Task<> serve_socks(Fd listener, const Options& options, std::function<void(std::string_view)> report);

}  // namespace envd::egress
