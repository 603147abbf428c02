#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.hpp"

namespace envd::guest {

// Ticks since boot, of all processors together.
struct CpuTimes {
  std::uint64_t busy = 0;
  std::uint64_t total = 0;
  unsigned count = 0;
};

// In bytes. `used` is MemTotal minus MemAvailable.
struct Memory {
  std::uint64_t total = 0;
  std::uint64_t used = 0;
  std::uint64_t cache = 0;
};

struct Usage {
  CpuTimes cpu;
  Memory memory;
  std::uint64_t disk_total = 0;  // of /
  std::uint64_t disk_used = 0;
};

CpuTimes parse_cpu_times(std::string_view proc_stat);
Memory parse_memory(std::string_view proc_meminfo);
// From 0 to 100, to two decimals.
double busy_percent(CpuTimes before, CpuTimes after);

// Blocks.
Result<Usage> measure_usage();

}  // namespace envd::guest
