#include "launcher/vsock/buffers.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace envd::vsock {

void Buffers::append(std::span<char> piece) {
  if (piece.empty()) return;
  pieces_.push_back({piece.data(), piece.size()});
  size_ += piece.size();
}

Buffers Buffers::slice(std::size_t offset, std::size_t length) const {
  Buffers part;
  for (const iovec& piece : pieces_) {
    const std::size_t skipped = std::min(offset, piece.iov_len);
    offset -= skipped;
    part.append({static_cast<char*>(piece.iov_base) + skipped, std::min(piece.iov_len - skipped, length - part.size_)});
  }
  return part;
}

void Buffers::copy_to(void* target, std::size_t length) const {
  std::size_t done = 0;
  for (const iovec& piece : pieces_) {
    const std::size_t count = std::min(piece.iov_len, length - done);
    copy_once(static_cast<char*>(target) + done, piece.iov_base, count);
    done += count;
  }
}

void Buffers::copy_from(const void* source, std::size_t length) const {
  std::size_t done = 0;
  for (const iovec& piece : pieces_) {
    const std::size_t count = std::min(piece.iov_len, length - done);
    std::memcpy(piece.iov_base, static_cast<const char*>(source) + done, count);
    done += count;
  }
}

void copy_once(void* target, const void* shared, std::size_t length) {
  std::memcpy(target, shared, length);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace envd::vsock
