#pragma once

#include <string_view>

namespace envd {

// Our own release.
std::string_view product_version();

// The version reported to SDKs and orchestrators. From 0.6.4 SDKs use every feature; from 0.6.12 /upgrade would be
// called.
inline constexpr std::string_view protocol_version = "0.6.11";

}  // namespace envd
