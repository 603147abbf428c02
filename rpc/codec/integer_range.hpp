// The range of each integer kind. JSON numbers have no width, so their readers must check.
#pragma once

#include <cstdint>
#include <utility>

#include "base/fields.hpp"

namespace envd {

constexpr bool is_in_range(FieldType::Kind kind, std::int64_t number) {
  using Kind = FieldType::Kind;
  if (kind == Kind::uint32) return std::in_range<std::uint32_t>(number);
  return kind == Kind::int64 || kind == Kind::bits64 || std::in_range<std::int32_t>(number);
}

}  // namespace envd
