#pragma once

#include <cstddef>
#include <cstdint>

namespace envd::search {

// The part of a search's results that a caller wants. It gets at least one entry, however few bytes it allows.
struct Page {
  std::int64_t offset = 0;
  std::int64_t limit = 0;
  std::size_t max_bytes = 0;
};

}  // namespace envd::search
