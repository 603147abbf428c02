#pragma once

#include <cstdint>
#include <string>

#include "bridge/guest/guest.hpp"

namespace envd::bridge {

// One sample of the agent's /metrics; sizes are bytes.
struct Usage {
  std::int64_t time = 0;
  std::int64_t cpu_count = 0;
  double cpu_percent = 0;
  std::int64_t memory_used = 0;
  std::int64_t memory_total = 0;
  std::int64_t memory_cache = 0;
  std::int64_t disk_used = 0;
  std::int64_t disk_total = 0;

  void describe(Fields& f) {
    f.add("cpu_count", cpu_count)
        .add("cpu_used_pct", cpu_percent)
        .add("mem_used", memory_used)
        .add("mem_total", memory_total);
    f.add("mem_cache", memory_cache).add("disk_used", disk_used).add("disk_total", disk_total);
  }
};

Task<Result<Usage>> sample_usage(Guest& guest, std::string token, Duration limit);

}  // namespace envd::bridge
