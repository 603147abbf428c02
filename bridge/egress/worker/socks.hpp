#pragma once

#include <string_view>

#include "base/stream.hpp"
#include "bridge/egress/policy/names.hpp"

namespace envd::egress {

// Asks a SOCKS5 proxy for `target`, after which the stream leads there. With no username, it offers no credentials.
Task<Result<>> socks_connect(Stream& proxy, const HostAndPort& target, std::string_view username,
                             std::string_view password);

}  // namespace envd::egress
