// The device's end of a split virtqueue, which is three arrays in the guest's memory:
//
//   descriptors   each names a buffer, and may link to another or to an indirect table of more
//   available     a ring in which the driver puts the first descriptor of each chain that it offers
//   used          a ring in which the device hands chains back, with the number of bytes that it wrote
//
// Each ring has a 16-bit index that only its writer advances. We hand chains back in the order offered, and hold none
// between calls, so one position stands for both rings. An error means that the driver has violated the protocol.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/result.hpp"
#include "launcher/vsock/buffers.hpp"
#include "launcher/vsock/guest_memory.hpp"

namespace envd::vsock {

// The addresses are in QEMU's address space.
struct QueueLayout {
  std::uint32_t size = 0;
  std::uint64_t descriptors = 0;
  std::uint64_t available = 0;
  std::uint64_t used = 0;
};

struct Chain {
  std::uint16_t head = 0;
  Buffers buffers;
};

class Virtqueue {
 public:
  // What the device does with the buffers. Vsock has no chain that mixes the two.
  enum class Access { read, write };

  // In descriptors. Linux uses one for the header, and at most one for each page of a 64 KiB payload.
  static constexpr std::size_t longest_chain = 64;

  // `memory` must outlive the queue, unchanged.
  static Result<Virtqueue> open(const GuestMemory& memory, const QueueLayout& layout, Access access,
                                std::uint16_t position);

  // The next chain on offer, if there is one. It stays on offer until it is handed back.
  Result<std::optional<Chain>> peek() const;
  void hand_back(const Chain& chain, std::uint32_t written);
  // Whether chains were handed back since the last call, and the driver has not suppressed interrupts.
  bool take_interrupt();

  std::uint16_t position() const { return position_; }

 private:
  Virtqueue() = default;

  Result<Buffers> follow(std::uint16_t head) const;
  Result<> append(Buffers& buffers, std::uint64_t address, std::size_t length) const;

  const GuestMemory* memory_ = nullptr;
  Access access_ = Access::read;
  std::uint32_t size_ = 0;
  char* descriptors_ = nullptr;
  char* available_ = nullptr;
  char* used_ = nullptr;
  std::uint16_t position_ = 0;
  bool handed_back_ = false;
};

}  // namespace envd::vsock
