#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace envd {

using Row = std::vector<std::string>;

// Aligned columns of printable cells. `alignment` has an 'r' for each column that is to be flush right.
std::string format_table(const std::vector<Row>& rows, std::string_view alignment = {});

}  // namespace envd
