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
};

Task<Result<Usage>> sample_usage(Guest& guest, std::string token, Duration limit);

}  // namespace envd::bridge
