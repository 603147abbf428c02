#include "launcher/vsock/virtqueue.hpp"

#define VIRTIO_RING_NO_LEGACY  // that part of the header is not valid C++
#include <linux/virtio_ring.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <utility>

namespace envd::vsock {
namespace {

constexpr std::uint32_t largest_queue = 32768;

// Both rings start with two 16-bit fields.
constexpr std::size_t flags_offset = 0;
constexpr std::size_t index_offset = 2;
constexpr std::size_t entries_offset = 4;

std::atomic_ref<std::uint16_t> field(char* ring, std::size_t offset) {
  return std::atomic_ref(*reinterpret_cast<std::uint16_t*>(ring + offset));
}

Error violation(std::string_view what) { return fail(Code::invalid_argument, "{}", what); }

Result<char*> locate(const GuestMemory& memory, std::uint64_t address, std::size_t length, std::size_t alignment) {
  const std::span<char> found = memory.from_qemu_address(address);
  if (found.size() < length) return violation("a ring lies outside the guest's memory");
  if (reinterpret_cast<std::uintptr_t>(found.data()) % alignment != 0) return violation("a ring is misaligned");
  return found.data();
}

}  // namespace

Result<Virtqueue> Virtqueue::open(const GuestMemory& memory, const QueueLayout& layout, Access access,
                                  std::uint16_t position) {
  const std::size_t size = layout.size;
  if (!std::has_single_bit(size) || size > largest_queue) return violation("a queue has an impossible size");
  const std::size_t available_length = entries_offset + size * sizeof(std::uint16_t);
  const std::size_t used_length = entries_offset + size * sizeof(vring_used_elem);
  TRY_LET(descriptors, locate(memory, layout.descriptors, size * sizeof(vring_desc), VRING_DESC_ALIGN_SIZE));
  TRY_LET(available, locate(memory, layout.available, available_length, VRING_AVAIL_ALIGN_SIZE));
  TRY_LET(used, locate(memory, layout.used, used_length, VRING_USED_ALIGN_SIZE));

  Virtqueue queue;
  queue.memory_ = &memory;
  queue.access_ = access;
  queue.size_ = layout.size;
  queue.descriptors_ = descriptors;
  queue.available_ = available;
  queue.used_ = used;
  queue.position_ = position;
  return queue;
}

Result<std::optional<Chain>> Virtqueue::peek() const {
  const std::uint16_t offered = field(available_, index_offset).load(std::memory_order_acquire) - position_;
  if (offered == 0) return std::nullopt;
  if (offered > size_) return violation("more chains are on offer than the queue holds");
  const std::size_t entry = entries_offset + position_ % size_ * sizeof(std::uint16_t);
  const std::uint16_t head = field(available_, entry).load(std::memory_order_relaxed);
  TRY_LET(buffers, follow(head));
  return Chain{head, std::move(buffers)};
}

Result<Buffers> Virtqueue::follow(std::uint16_t head) const {
  Buffers buffers;
  std::span<const char> table(descriptors_, size_ * sizeof(vring_desc));
  bool is_indirect = false;
  std::size_t next = head;
  for (std::size_t count = 0; count < longest_chain; ++count) {
    if (next >= table.size() / sizeof(vring_desc)) return violation("a descriptor lies outside its table");
    vring_desc descriptor{};
    copy_once(&descriptor, &table[next * sizeof descriptor], sizeof descriptor);

    if (descriptor.flags & VRING_DESC_F_INDIRECT) {
      if (std::exchange(is_indirect, true)) return violation("an indirect table names another");
      table = memory_->from_guest_address(descriptor.addr);
      if (table.size() < descriptor.len) return violation("an indirect table lies outside the guest's memory");
      table = table.first(descriptor.len);
      next = 0;
      continue;
    }
    const Access access = descriptor.flags & VRING_DESC_F_WRITE ? Access::write : Access::read;
    if (access != access_) return violation("a buffer has the wrong direction");
    TRY(append(buffers, descriptor.addr, descriptor.len));
    if (!(descriptor.flags & VRING_DESC_F_NEXT)) return buffers;
    next = descriptor.next;
  }
  return violation("a chain is too long, or a loop");
}

// A buffer may run on from one region into the next.
Result<> Virtqueue::append(Buffers& buffers, std::uint64_t address, std::size_t length) const {
  while (length > 0) {
    const std::span<char> found = memory_->from_guest_address(address);
    if (found.empty()) return violation("a buffer lies outside the guest's memory");
    const std::size_t taken = std::min(length, found.size());
    buffers.append(found.first(taken));
    address += taken;
    length -= taken;
  }
  return {};
}

void Virtqueue::hand_back(const Chain& chain, std::uint32_t written) {
  const vring_used_elem entry{.id = chain.head, .len = written};
  std::memcpy(used_ + entries_offset + position_ % size_ * sizeof entry, &entry, sizeof entry);
  field(used_, index_offset).store(++position_, std::memory_order_release);
  handed_back_ = true;
}

bool Virtqueue::take_interrupt() {
  if (!std::exchange(handed_back_, false)) return false;
  // The driver clears its flag and then reads our index. Without the fence, each could miss the other's write.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return !(field(available_, flags_offset).load(std::memory_order_relaxed) & VRING_AVAIL_F_NO_INTERRUPT);
}

}  // namespace envd::vsock
