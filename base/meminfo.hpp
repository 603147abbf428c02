#pragma once

#include <cstdint>
#include <string_view>

#include "base/text.hpp"

namespace envd {

// A figure of /proc/meminfo, such as "MemTotal", in bytes. 0 if there is none.
inline std::uint64_t meminfo_bytes(std::string_view meminfo, std::string_view name) {
  for (const std::string_view line : lines(meminfo)) {
    const auto [label, amount] = cut(line, ':');
    if (label == name) return parse_integer<std::uint64_t>(cut(trim(amount), ' ').first).value_or(0) << 10;
  }
  return 0;
}

}  // namespace envd
