// Lets a child start without copying the agent's descriptors.
//
// Closing a copy of a FUSE file waits for the mount, and copying takes time for every open connection. A child that
// shares our table can instead unshare it with close_range(CLOSE_RANGE_UNSHARE), which copies only descriptors below
// 64. So those numbers are reserved for the descriptors passed to a child.
#pragma once

#include <span>
#include <vector>

namespace envd::process {

// Duplicates descriptors to reserved low numbers, until destroyed. Thread-safe.
class LowDescriptors {
 public:
  static constexpr int limit = 64;

  // Reserves the free numbers under the limit. Call it before serving: descriptors open by then must stay open.
  static void reserve();

  explicit LowDescriptors(std::span<const int> sources);
  LowDescriptors(const LowDescriptors&) = delete;
  LowDescriptors& operator=(const LowDescriptors&) = delete;
  ~LowDescriptors() { give_back(); }

  // In the order of the sources. Empty if too few are free, or the kernel lacks close_range.
  std::span<const int> numbers() const { return numbers_; }

 private:
  void give_back();

  std::vector<int> numbers_;
};

}  // namespace envd::process
