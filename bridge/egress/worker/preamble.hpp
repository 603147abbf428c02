// Finds the name in the first bytes of a connection: TLS's SNI, or HTTP's Host. No I/O.
#pragma once

#include <optional>
#include <string_view>

#include "bridge/egress/worker/messages.hpp"
#include "rpc/http/head.hpp"

namespace envd::egress {

inline constexpr std::size_t largest_preamble = 64 << 10;

// Returns nullopt if more bytes are needed. Malformed, oversized or ambiguous input is neither TLS nor HTTP.
std::optional<Preamble> read_preamble(std::string_view bytes);

// The Host header; empty unless there is exactly one.
std::string_view only_host(const http::Headers& headers);

}  // namespace envd::egress
