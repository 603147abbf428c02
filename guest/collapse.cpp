#include "guest/collapse.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace envd::guest {
namespace {

constexpr std::uintptr_t chunk_size = 2 << 20;
// A larger mapping is an address reservation, such as a sanitizer's, not heap, and would take minutes to walk.
constexpr std::uintptr_t largest_region = std::uintptr_t{64} << 30;
constexpr int madv_collapse = 25;  // Linux 6.1; glibc 2.36 has no name for it

bool mostly_resident(void* chunk) {
  std::vector<unsigned char> pages(chunk_size / ::getpagesize());
  if (::mincore(chunk, chunk_size, pages.data()) < 0) return false;
  const auto resident = std::count_if(pages.begin(), pages.end(), [](unsigned char page) { return page & 1; });
  return static_cast<std::size_t>(resident) * 2 >= pages.size();
}

int huge_chunks() {
  const auto totals = read_file("/proc/self/smaps_rollup");
  if (!totals) return 0;
  for (const std::string_view line : lines(*totals)) {
    const auto fields = words(line);
    if (fields.size() > 1 && fields[0] == "AnonHugePages:") {
      return static_cast<int>((parse_integer<std::uint64_t>(fields[1]).value_or(0) << 10) / chunk_size);
    }
  }
  return 0;
}

}  // namespace

Result<CollapseReport> collapse_heap() {
  ::malloc_trim(0);
  TRY_LET(maps, read_file("/proc/self/maps"));
  const int huge_before = huge_chunks();
  CollapseReport report;
  int accepted = 0;
  for (const std::string_view line : lines(maps)) {
    const auto fields = words(line);
    const bool anonymous = fields.size() == 5 || (fields.size() == 6 && fields[5] == "[heap]");
    if (!anonymous || fields[1] != "rw-p") continue;
    ++report.regions;
    const auto [first, last] = cut(fields[0], '-');
    const auto start = parse_integer<std::uintptr_t>(first, 16).value_or(0);
    const auto end = parse_integer<std::uintptr_t>(last, 16).value_or(0);
    if (end - start > largest_region) continue;
    for (auto at = (start + chunk_size - 1) & ~(chunk_size - 1); at + chunk_size <= end; at += chunk_size) {
      ++report.chunks;
      void* const chunk = reinterpret_cast<void*>(at);  // NOLINT(performance-no-int-to-ptr)
      if (mostly_resident(chunk) && ::madvise(chunk, chunk_size, madv_collapse) == 0) ++accepted;
    }
  }
  // madvise also succeeds on a chunk that was already huge.
  report.collapsed = std::clamp(huge_chunks() - huge_before, 0, accepted);
  report.already_huge = accepted - report.collapsed;
  report.skipped = report.chunks - accepted;
  return report;
}

}  // namespace envd::guest
