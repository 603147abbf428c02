// A guest's DNS queries, and the answers to them. No I/O. Nothing of a query but its name and type goes any further.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "bridge/egress/worker/messages.hpp"

namespace envd::egress {

// All that a client must accept over UDP.
inline constexpr std::size_t largest_plain_datagram = 512;

// Nothing unless it is an ordinary query with one question about the internet.
std::optional<Question> read_question(std::string_view query);
// For any bytes. It is empty if they deserve no answer, and is marked as truncated if it would be over `limit`.
std::string make_answer(std::string_view query, const Resolution& resolution, std::size_t limit);

}  // namespace envd::egress
