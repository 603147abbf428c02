// Human-readable formatting.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/table.hpp"
#include "base/time.hpp"

namespace envd::cli {

// "512 B", "1.5 MiB".
std::string format_size(std::int64_t bytes);
// "42s", "5m07s", "3h05m", "2d04h".
std::string format_age(Duration age);
// "1 file", "2 files".
std::string format_count(std::int64_t count, std::string_view noun);
// As a shell would need it to be written.
std::string shell_quote(std::string_view word);

}  // namespace envd::cli
