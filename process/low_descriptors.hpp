// Lets a child start without copying the agent's descriptors.
//
// Closing a copy of a FUSE file waits for the mount, and copying takes time for every open connection. A child that
// shares our table can instead ask for one of its own, which the kernel fills with just the first 64 numbers. So those
// are kept clear of ordinary use, and carry the descriptors that are meant for a child.
#pragma once

#include <span>
#include <vector>

namespace envd::process {

// Copies of some descriptors under low numbers, for as long as this lives. For any thread.
class LowDescriptors {
 public:
  static constexpr int limit = 64;

  // Takes the free numbers under the limit. Call it before serving: what is open by then must stay open.
  static void reserve();

  explicit LowDescriptors(std::span<const int> sources);
  LowDescriptors(const LowDescriptors&) = delete;
  LowDescriptors& operator=(const LowDescriptors&) = delete;
  ~LowDescriptors() { give_back(); }

  // In the order of the sources. Empty if too few are free, or the kernel could not make use of them.
  std::span<const int> numbers() const { return numbers_; }

 private:
  void give_back();

  std::vector<int> numbers_;
};

}  // namespace envd::process
