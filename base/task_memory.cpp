// A slab allocator for coroutine frames, with one frame size per slab. Loop thread only, like tasks.
//
// Frames are most of a connection's memory. With malloc they would be interleaved with small long-lived allocations,
// such as retained commands, and none of their pages could be returned to the system after a burst.
#include <sys/mman.h>

#include <array>
#include <cstddef>
#include <new>

#include "base/event.hpp"

#ifndef __has_feature
#define __has_feature(name) 0  // NOLINT(bugprone-reserved-identifier)
#endif

namespace envd::detail {
namespace {

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
constexpr bool uses_slabs = false;  // slabs would hide a use after free from ASan
#else
constexpr bool uses_slabs = true;
#endif

constexpr std::size_t slab_size = 32 << 10;
constexpr std::size_t size_step = 64;
constexpr std::size_t largest_frame = 2560;

struct Slab;

// The header before each frame.
struct alignas(std::max_align_t) Slot {
  Slab* slab;
  Slot* next_free;
};

// The head of a slab; its slots follow.
struct alignas(std::max_align_t) Slab : Link {
  bool has_room(std::size_t size) const { return first_free || carved + size <= slab_size; }

  Slot* first_free = nullptr;
  std::size_t carved = sizeof(Slab);  // the rest has never been touched
  std::size_t in_use = 0;
};

constexpr std::size_t slot_size(std::size_t frame) {
  return (sizeof(Slot) + frame + size_step - 1) / size_step * size_step;
}

Slab& map_slab() {
  void* memory = ::mmap(nullptr, slab_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return *new (memory) Slab;
}

// Never destroyed: tasks may outlast static objects.
Link& slabs_with_room(std::size_t size) {
  static auto* const rings = new std::array<Link, slot_size(largest_frame) / size_step + 1>;
  return (*rings)[size / size_step];
}

}  // namespace

void* PromiseBase::operator new(std::size_t size) {  // NOLINT(misc-new-delete-overloads)
  if (!uses_slabs || size > largest_frame) return ::operator new(size);
  size = slot_size(size);
  Link& ring = slabs_with_room(size);
  if (ring.alone()) ring.push_back(map_slab());
  auto& slab = static_cast<Slab&>(*ring.next);
  Slot* slot = slab.first_free;
  if (slot) {
    slab.first_free = slot->next_free;
  } else {
    slot = new (reinterpret_cast<char*>(&slab) + std::exchange(slab.carved, slab.carved + size)) Slot{&slab};
  }
  ++slab.in_use;
  if (!slab.has_room(size)) slab.unlink();
  return slot + 1;
}

void PromiseBase::operator delete(void* frame, std::size_t size) {
  if (!uses_slabs || size > largest_frame) {
    ::operator delete(frame);
    return;
  }
  Link& ring = slabs_with_room(slot_size(size));
  Slot* slot = static_cast<Slot*>(frame) - 1;
  Slab& slab = *slot->slab;
  slot->next_free = std::exchange(slab.first_free, slot);
  if (slab.alone()) ring.push_back(slab);
  // Keep the last slab that has room, or each request would mmap and munmap one.
  if (--slab.in_use > 0 || ring.next == ring.previous) return;
  slab.~Slab();
  ::munmap(&slab, slab_size);
}

}  // namespace envd::detail
