#include "cli/listing.hpp"

#include <algorithm>
#include <cctype>

#include <fmt/core.h>

namespace envd::cli {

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
