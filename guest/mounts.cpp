#include "guest/mounts.hpp"

#include "base/fd.hpp"
#include "base/text.hpp"

namespace envd::guest {
namespace {

// The kernel writes a space as \040, and so on.
std::string unescape(std::string_view field) {
  std::string text;
  while (!field.empty()) {
    const auto byte = field[0] == '\\' ? parse_integer<unsigned char>(field.substr(1, 3), 8) : std::nullopt;
    text.push_back(byte ? static_cast<char>(*byte) : field[0]);
    field.remove_prefix(std::min<std::size_t>(byte ? 4 : 1, field.size()));
  }
  return text;
}

}  // namespace

std::vector<Mount> parse_mounts(std::string_view table) {
  std::vector<Mount> mounts;
  for (const std::string_view line : split(table, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() >= 3) mounts.push_back({unescape(fields[0]), unescape(fields[1]), std::string(fields[2])});
  }
  return mounts;
}

std::vector<Mount> current_mounts() {
  const auto table = read_file("/proc/self/mounts");
  return parse_mounts(table ? *table : "");
}

}  // namespace envd::guest
