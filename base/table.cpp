#include "base/table.hpp"

#include <algorithm>

#include "base/utf8.hpp"

namespace envd {
namespace {

// One huge cell must not pad every other row.
constexpr std::size_t widest_column = 64;

std::size_t count_characters(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string format_table(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::clamp(count_characters(printable(row[i])), widths[i], widest_column);
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::size_t padding = widths[i] - std::min(widths[i], count_characters(cell));
      const bool flush_right = i < alignment.size() && alignment[i] == 'r';
      text.append(flush_right ? padding : 0, ' ').append(cell);
      if (i + 1 < row.size()) text.append(flush_right ? 2 : padding + 2, ' ');
    }
    text += '\n';
  }
  return text;
}

}  // namespace envd
