// Gathers the agent's heap into huge pages, so that a restored snapshot faults it in with few requests to the host.
#pragma once

#include "base/result.hpp"

namespace envd::guest {

// Regions are anonymous writable mappings; the rest count their aligned 2 MiB chunks.
struct CollapseReport {
  int regions = 0;
  int chunks = 0;
  int collapsed = 0;
  int already_huge = 0;
  int skipped = 0;  // mostly empty, so that filling it would only cost memory, or refused by the kernel
};

// Blocks.
Result<CollapseReport> collapse_heap();

}  // namespace envd::guest
