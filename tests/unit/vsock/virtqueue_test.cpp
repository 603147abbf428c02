#include "launcher/vsock/virtqueue.hpp"

#include <catch2/catch.hpp>

#include "fake_guest.hpp"

namespace envd::vsock {
namespace {

using Catch::Contains;
using fake::Ram;

constexpr std::uint16_t next = VRING_DESC_F_NEXT;
constexpr std::uint16_t indirect = VRING_DESC_F_INDIRECT;

struct Queue {
  Queue() { REQUIRE(memory.map(Ram::region, ram.file())); }

  Result<Virtqueue> open(const QueueLayout& layout) const {
    return Virtqueue::open(memory, layout, Virtqueue::Access::read, ring.offered);
  }

  // Offers a chain that starts with the first of these, and gives its bytes or the error.
  std::string read(const std::vector<vring_desc>& descriptors, std::uint16_t head = 0) {
    const auto queue = open(ring.layout());
    for (std::size_t slot = 0; slot < descriptors.size(); ++slot) ring.describe(slot, descriptors[slot]);
    ring.offer(head);
    const auto chain = queue->peek();
    if (!chain) return chain.error().message;
    std::string bytes((*chain)->buffers.size(), '?');
    (*chain)->buffers.copy_to(bytes.data(), bytes.size());
    return bytes;
  }

  Ram ram;
  fake::Ring ring{ram};
  GuestMemory memory;
};

TEST_CASE_METHOD(Queue, "a chain is read through links, an indirect table and regions", "[vsock]") {
  std::string_view("abcdef").copy(ram.at(0x1000), 6);
  CHECK(read({{0x1004, 2, next, 2}, {0x1000, 3, 0, 0}, {0, 0, next, 1}}) == "efabc");

  ram.put(0x2001, std::array<vring_desc, 2>{{{0x1001, 1, next, 1}, {0x1000, 1, 0, 0}}});
  CHECK(read({{0x1005, 1, next, 1}, {0x2001, 32, indirect, 0}}) == "fba");

  *ram.at(Ram::size - 1) = 'z';
  const Region adjacent{.guest_address = Ram::size, .size = 2, .file_offset = Ram::region.file_offset + 0x1000};
  REQUIRE(memory.map(adjacent, ram.file()));
  CHECK(read({{Ram::size - 1, 3, 0, 0}}) == "zab");
}

TEST_CASE_METHOD(Queue, "hostile descriptors are refused", "[vsock]") {
  CHECK_THAT(read({}, fake::Ring::size), Contains("outside its table"));
  CHECK_THAT(read({{0, 1, next, fake::Ring::size}}), Contains("outside its table"));
  CHECK_THAT(read({{0, 1, next, 1}, {0, 0, next, 0}}), Contains("loop"));
  CHECK_THAT(read({{0, 1, VRING_DESC_F_WRITE, 0}}), Contains("direction"));

  CHECK_THAT(read({{Ram::size, 1, 0, 0}}), Contains("outside the guest's memory"));
  CHECK_THAT(read({{Ram::size - 1, 2, 0, 0}}), Contains("outside the guest's memory"));
  CHECK_THAT(read({{0, ~0U, 0, 0}}), Contains("outside the guest's memory"));
  CHECK_THAT(read({{~0ULL, 2, 0, 0}}), Contains("outside the guest's memory"));

  CHECK_THAT(read({{0, 16, indirect, 0}}), Contains("names another"));
  CHECK_THAT(read({{0x2000, 15, indirect, 0}}), Contains("outside its table"));
  CHECK_THAT(read({{Ram::size, 0, indirect, 0}}), Contains("outside its table"));
  CHECK_THAT(read({{Ram::size - 16, 32, indirect, 0}}), Contains("outside the guest's memory"));
  ram.put(0x2000, vring_desc{0, 1, next, 1});
  CHECK_THAT(read({{0x2000, 16, indirect, 0}}), Contains("outside its table"));
}

TEST_CASE_METHOD(Queue, "hostile layouts and indexes are refused", "[vsock]") {
  const std::uint64_t end = Ram::region.qemu_address + Ram::size;
  const auto [size, descriptors, available, used] = ring.layout();
  for (const QueueLayout& layout : std::vector<QueueLayout>{{0, descriptors, available, used},
                                                            {6, descriptors, available, used},
                                                            {1024, descriptors, available, used},
                                                            {size, 0, available, used},
                                                            {size, end - 112, available, used},
                                                            {size, descriptors, end - 18, used},
                                                            {size, descriptors, available, end - 64},
                                                            {size, descriptors, available + 1, used},
                                                            {size, descriptors, available, used + 2}}) {
    CAPTURE(layout.size, layout.descriptors, layout.available, layout.used);
    CHECK_FALSE(open(layout));
  }

  const auto queue = open(ring.layout());
  ram.put<std::uint16_t>(ring.available() + 2, GENERATE(fake::Ring::size + 1, 0xFFFF));
  CHECK_FALSE(queue->peek());
}

TEST_CASE_METHOD(Queue, "chains go back in order as the index wraps, with interrupts if wanted", "[vsock]") {
  ring.offered = 0xFFF0;
  ram.put(ring.available() + 2, ring.offered);
  auto queue = open(ring.layout());
  for (std::uint32_t turn = 0; turn < 40; ++turn) {
    REQUIRE_FALSE(*queue->peek());
    REQUIRE_FALSE(queue->take_interrupt());
    const std::uint16_t index = ring.offered;
    ring.offer_buffer(1, 0);
    queue->hand_back(**queue->peek(), turn);
    REQUIRE(ring.used_index() == ring.offered);
    REQUIRE(ring.used_entry(index).id == index % fake::Ring::size);
    REQUIRE(ring.used_entry(index).len == turn);

    const bool wanted = turn % 3 == 0;
    ram.put<std::uint16_t>(ring.available(), wanted ? 0 : VRING_AVAIL_F_NO_INTERRUPT);
    REQUIRE(queue->take_interrupt() == wanted);
  }
}

}  // namespace
}  // namespace envd::vsock
