// HTTP's dates, as Unix seconds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace envd::http {

// "Sun, 06 Nov 1994 08:49:37 GMT"
std::string format_date(std::int64_t seconds);
// Also takes the two obsolete forms: "Sunday, 06-Nov-94 08:49:37 GMT" and "Sun Nov  6 08:49:37 1994".
std::optional<std::int64_t> parse_date(std::string_view text);

}  // namespace envd::http
