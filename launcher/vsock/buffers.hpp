#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <span>
#include <vector>

namespace envd::vsock {

// Scattered pieces of the guest's memory, taken as one run of bytes. The guest can change them at any moment, so
// whatever is to be checked is copied out first.
class Buffers {
 public:
  void append(std::span<char> piece);

  std::size_t size() const { return size_; }
  const std::vector<iovec>& pieces() const { return pieces_; }
  // A sub-range, clamped to the bytes that exist.
  Buffers slice(std::size_t offset, std::size_t length = -1) const;

  // Both start at the first byte, and stop at the end of the shorter side.
  void copy_to(void* target, std::size_t length) const;
  void copy_from(const void* source, std::size_t length) const;

 private:
  std::vector<iovec> pieces_;
  std::size_t size_ = 0;
};

// A memcpy with a compiler barrier, so that a checked value is never read again from shared memory.
void copy_once(void* target, const void* shared, std::size_t length);

}  // namespace envd::vsock
