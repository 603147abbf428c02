// Where coroutines' frames live: in slabs, each for frames of one size. For the loop thread, as tasks are.
//
// Frames are most of what a connection costs. Straight from malloc they would lie between the small things that outlast
// a burst, such as remembered commands, and none of their pages could go back to the system.
#include <array>
#include <cstdint>
#include <new>

#include "base/event.hpp"

#ifndef __has_feature
#define __has_feature(name) 0  // NOLINT(bugprone-reserved-identifier)
#endif

namespace envd::detail {
namespace {

#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
constexpr bool uses_slabs = false;  // they would hide a use after free
#else
constexpr bool uses_slabs = true;
#endif

constexpr std::size_t slab_pitch = 32 << 10;
constexpr std::align_val_t slab_alignment{slab_pitch};  // so that a frame's address tells its slab
constexpr std::size_t slab_size = slab_pitch - 16;      // malloc's header of the next slab takes the rest
constexpr std::size_t size_step = 64;
constexpr std::size_t largest_frame = 2560;

struct FreeFrame {
  FreeFrame* next;
};

// The head of a slab; its frames follow.
struct alignas(std::max_align_t) Slab : Link {
  bool has_room(std::size_t size) const { return freed || carved + size <= slab_size; }

  FreeFrame* freed = nullptr;
  std::size_t carved = sizeof(Slab);  // the rest has never been touched
  std::size_t in_use = 0;
};

std::size_t rounded(std::size_t size) { return (size + size_step - 1) / size_step * size_step; }

// Never destroyed: tasks may outlast static objects.
Link& slabs_with_room(std::size_t size) {
  static auto* const rings = new std::array<Link, largest_frame / size_step + 1>;
  return (*rings)[size / size_step];
}

}  // namespace

void* PromiseBase::operator new(std::size_t size) {  // NOLINT(misc-new-delete-overloads)
  if (!uses_slabs || size > largest_frame) return ::operator new(size);
  size = rounded(size);
  Link& ring = slabs_with_room(size);
  if (ring.alone()) ring.push_back(*new (::operator new(slab_size, slab_alignment)) Slab);
  auto& slab = static_cast<Slab&>(*ring.next);
  void* frame = slab.freed;
  if (frame) {
    slab.freed = slab.freed->next;
  } else {
    frame = reinterpret_cast<char*>(&slab) + std::exchange(slab.carved, slab.carved + size);
  }
  ++slab.in_use;
  if (!slab.has_room(size)) slab.unlink();
  return frame;
}

void PromiseBase::operator delete(void* frame, std::size_t size) {
  if (!uses_slabs || size > largest_frame) {
    ::operator delete(frame);
    return;
  }
  Link& ring = slabs_with_room(rounded(size));
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(frame) % slab_pitch;
  auto& slab = *reinterpret_cast<Slab*>(static_cast<char*>(frame) - offset);
  slab.freed = new (frame) FreeFrame{slab.freed};
  if (slab.alone()) ring.push_back(slab);
  // The only one with room stays, or each request would take a slab and give it back.
  if (--slab.in_use > 0 || ring.next == ring.previous) return;
  slab.~Slab();
  ::operator delete(&slab, slab_alignment);
}

}  // namespace envd::detail
