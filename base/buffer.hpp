#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace envd {

// A read buffer. Unlike a string it is uninitialized, so only the pages that get used cost memory or time.
class Buffer {
 public:
  static constexpr std::size_t transfer_size = 256 << 10;

  // NOLINTBEGIN(modernize-avoid-c-arrays)
  explicit Buffer(std::size_t size = transfer_size) : bytes_(size > 0 ? new char[size] : nullptr), size_(size) {}

  std::span<char> space() { return {bytes_.get(), size_}; }
  std::size_t size() const { return size_; }
  std::string_view first(std::size_t count) const { return {bytes_.get(), count}; }

 private:
  std::unique_ptr<char[]> bytes_;
  // NOLINTEND(modernize-avoid-c-arrays)
  std::size_t size_;
};

}  // namespace envd
