#include "cli/listing.hpp"

#include <algorithm>
#include <cctype>

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::cli {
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

std::string format_size(std::int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  std::string_view units = "KMGTPE";
  double scaled = static_cast<double>(bytes) / 1024;
  while (scaled >= 1023.95) {
    scaled /= 1024;
    units.remove_prefix(1);
  }
  const auto tenths = static_cast<int>((scaled * 20 + 1) / 2);
  return fmt::format("{}.{} {}iB", tenths / 10, tenths % 10, units.front());
}

std::string format_age(Duration age) {
  const std::int64_t seconds = to_millis(age) / 1000;
  if (seconds < 60) return fmt::format("{}s", seconds);
  if (seconds < 3600) return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
  if (seconds < 86400) return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
  return fmt::format("{}d{:02}h", seconds / 86400, seconds / 3600 % 24);
}

std::string format_count(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string shell_quote(std::string_view word) {
  const auto is_plain = [](unsigned char c) {
    return c >= 0x80 || std::isalnum(c) ||
           std::string_view("%+,-./:=@_").find(static_cast<char>(c)) != std::string::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

}  // namespace envd::cli
