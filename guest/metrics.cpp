#include "guest/metrics.hpp"

#include <sys/statvfs.h>

#include <algorithm>

#include "base/fd.hpp"
#include "base/meminfo.hpp"
#include "base/text.hpp"

namespace envd::guest {

CpuTimes parse_cpu_times(std::string_view proc_stat) {
  // The columns after `steal` count guests, whose time is in `user` and `nice` already.
  constexpr std::size_t idle = 4;
  constexpr std::size_t iowait = 5;
  constexpr std::size_t steal = 8;
  CpuTimes times;
  for (const std::string_view line : lines(proc_stat)) {
    if (!line.starts_with("cpu")) continue;
    const auto fields = words(line);
    if (fields[0] != "cpu") {
      ++times.count;
      continue;
    }
    for (std::size_t column = 1; column < fields.size() && column <= steal; ++column) {
      const auto ticks = parse_integer<std::uint64_t>(fields[column]).value_or(0);
      times.total += ticks;
      if (column != idle && column != iowait) times.busy += ticks;
    }
  }
  return times;
}

Memory parse_memory(std::string_view proc_meminfo) {
  const auto bytes = [&](std::string_view name) { return meminfo_bytes(proc_meminfo, name); };
  const std::uint64_t total = bytes("MemTotal");
  return {total, total - std::min(bytes("MemAvailable"), total), bytes("Cached") + bytes("SReclaimable")};
}

double busy_percent(CpuTimes before, CpuTimes after) {
  // iowait can run backwards, and the total with it.
  if (after.total <= before.total || after.busy <= before.busy) return 0;
  const std::uint64_t total = after.total - before.total;
  const std::uint64_t hundredths = (std::min(after.busy - before.busy, total) * 10'000 + total / 2) / total;
  return static_cast<double>(hundredths) / 100;
}

Result<Usage> measure_usage() {
  TRY_LET(stat, read_file("/proc/stat"));
  TRY_LET(meminfo, read_file("/proc/meminfo"));
  struct statvfs disk{};
  if (::statvfs("/", &disk) < 0) return os_error(errno, "measure /");
  return Usage{parse_cpu_times(stat), parse_memory(meminfo), disk.f_blocks * disk.f_frsize,
               (disk.f_blocks - disk.f_bavail) * disk.f_frsize};
}

}  // namespace envd::guest
