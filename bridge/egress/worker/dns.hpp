// A guest's DNS queries, and the answers to them. No I/O. Nothing of a query but its name and type goes any further.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "bridge/egress/worker/messages.hpp"

namespace envd::egress {

// The largest response that every client must accept over UDP.
inline constexpr std::size_t largest_plain_datagram = 512;

// Returns nullopt unless it is a standard query with exactly one question, of class IN.
std::optional<Question> read_question(std::string_view query);
// Accepts any bytes as `query`. Returns an empty string if no response should be sent, and a response with the TC bit
// if it would exceed `limit`.
std::string make_answer(std::string_view query, const Resolution& resolution, std::size_t limit);

}  // namespace envd::egress
