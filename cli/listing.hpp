// How results look to people.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.hpp"

namespace envd::cli {

using Row = std::vector<std::string>;

// Aligned columns of printable cells. `alignment` has an 'r' for each column that is to be flush right.
std::string format_table(const std::vector<Row>& rows, std::string_view alignment = {});

// "512 B", "1.5 MiB".
std::string format_size(std::int64_t bytes);
// "42s", "5m07s", "3h05m", "2d04h".
std::string format_age(Duration age);
// "1 file", "2 files".
std::string format_count(std::int64_t count, std::string_view noun);
// As a shell would need it to be written.
std::string shell_quote(std::string_view word);

}  // namespace envd::cli
