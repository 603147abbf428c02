// QEMU's and the driver's parts, played in this process for the unit tests and the fuzzer.
#pragma once

#define VIRTIO_RING_NO_LEGACY
#include <linux/virtio_ring.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "base/memory_file.hpp"
#include "launcher/vsock/device.hpp"

namespace envd::vsock::fake {

inline constexpr std::uint64_t guest_cid = 3;

// Guest addresses start at 0. In its file the RAM has a margin on each side, which nothing may touch.
class Ram {
 public:
  static constexpr std::size_t size = 0x3000;
  static constexpr Region region{.guest_address = 0, .size = size, .qemu_address = 0x7000'0000, .file_offset = 256};

  Ram() : file_(std::move(*memory_file(margin() + std::string(size, '\0') + margin()))) {
    if (!whole_.map({.size = size + 2 * region.file_offset}, file())) std::abort();
  }

  int file() const { return file_.get(); }
  char* at(std::size_t address) const { return whole_.from_guest_address(region.file_offset + address).data(); }
  template <class T>
  T get(std::size_t address) const {
    T value{};
    std::memcpy(&value, at(address), sizeof value);
    return value;
  }
  template <class T>
  void put(std::size_t address, const T& value) {
    std::memcpy(at(address), &value, sizeof value);
  }
  bool margins_are_intact() const {
    const std::string_view all(at(0) - region.file_offset, size + 2 * region.file_offset);
    return all.starts_with(margin()) && all.ends_with(margin());
  }

 private:
  static std::string margin() {
    std::string bytes(region.file_offset, '#');
    return bytes;
  }

  Fd file_;
  GuestMemory whole_;
};

// The driver's end of a queue, laid out from `base`.
struct Ring {
  static constexpr std::uint16_t size = 8;
  static constexpr std::uint32_t buffer_size = 512;

  std::size_t available() const { return base + 0x80; }
  std::size_t used() const { return base + 0xA0; }
  std::size_t buffer(std::size_t slot) const { return base + 0x100 + slot * buffer_size; }
  QueueLayout layout() const {
    const std::uint64_t start = Ram::region.qemu_address;
    return {size, start + base, start + available(), start + used()};
  }

  void describe(std::size_t slot, const vring_desc& descriptor) {
    ram.put(base + slot * sizeof descriptor, descriptor);
  }
  void offer(std::uint16_t head) {
    ram.put(available() + 4 + offered % size * 2, head);
    ram.put(available() + 2, ++offered);
  }
  // Offers the next slot's own buffer.
  void offer_buffer(std::uint32_t length, std::uint16_t flags) {
    describe(offered % size, {buffer(offered % size), length, flags, 0});
    offer(offered % size);
  }
  std::uint16_t used_index() const { return ram.get<std::uint16_t>(used() + 2); }
  vring_used_elem used_entry(std::uint16_t index) const {
    return ram.get<vring_used_elem>(used() + 4 + index % size * 8);
  }

  Ram& ram;
  std::size_t base = 0;
  std::uint16_t offered = 0;
};

struct Received {
  Packet packet;
  std::string payload;
};

// A device with its fake driver and host sockets. The host listens on even ports.
class Guest {
  using Request = vhost_user::Request;

 public:
  static constexpr std::size_t largest_payload = Ring::buffer_size - sizeof(virtio_vsock_hdr);

  explicit Guest(std::size_t max_streams)
      : multiplexer(Fd(::epoll_create1(EPOLL_CLOEXEC)), max_streams, [this](std::uint32_t port) -> Result<Fd> {
          if (port % 2 != 0) return os_error(ECONNREFUSED, "connect");
          return socket_pair(accepted.emplace_back());
        }) {}

  void start_queues() {
    tell(Request::set_mem_table, std::pair(vhost_user::MemoryTable{1, 0}, Ram::region),
         std::move(*duplicate(ram.file())));
    for (const std::uint32_t index : {0, 1}) {
      const Ring& ring = index == Device::rx ? rx : tx;
      const QueueLayout at = ring.layout();
      tell(Request::set_vring_num, vhost_user::VringState{index, at.size});
      tell(Request::set_vring_base, vhost_user::VringState{index, ring.used_index()});
      tell(Request::set_vring_addr, vhost_user::VringAddresses{index, 0, at.descriptors, at.used, at.available});
      tell(Request::set_vring_kick, std::uint64_t{index}, Fd(::eventfd(0, EFD_CLOEXEC)));
    }
  }
  void stop_queues() {
    for (const std::uint32_t index : {0, 1}) tell(Request::get_vring_base, vhost_user::VringState{index, 0});
  }
  void reset_driver() {
    stop_queues();
    std::memset(ram.at(0), 0, Ram::size);
    rx.offered = tx.offered = collected_ = 0;
    start_queues();
  }

  // A client's socket, which never blocks.
  Fd connect(std::string_view first_bytes) {
    Fd client;
    Fd served = socket_pair(client);
    ::send(client.get(), first_bytes.data(), first_bytes.size(), MSG_NOSIGNAL);
    multiplexer.add_client(std::move(served));
    return client;
  }

  // Puts a packet on tx, where it waits for `run`.
  void offer(const Packet& packet, std::string_view payload = "") {
    const virtio_vsock_hdr header{guest_cid,
                                  host_cid,
                                  packet.ports.guest,
                                  packet.ports.host,
                                  static_cast<std::uint32_t>(payload.size()),
                                  VIRTIO_VSOCK_TYPE_STREAM,
                                  static_cast<std::uint16_t>(packet.op),
                                  packet.flags,
                                  packet.buf_alloc,
                                  packet.fwd_cnt};
    const std::size_t buffer = tx.buffer(tx.offered % Ring::size);
    ram.put(buffer, header);
    payload.copy(ram.at(buffer + sizeof header), largest_payload);
    tx.offer_buffer(sizeof header + payload.size(), 0);
  }
  void send(const Packet& packet, std::string_view payload = "") {
    offer(packet, payload);
    run();
  }
  void run() {
    multiplexer.serve_sockets();
    device.run();
  }

  // Fills rx with buffers, runs the device, and gives what has come.
  std::vector<Received> receive() {
    while (static_cast<std::uint16_t>(rx.offered - collected_) < Ring::size) {
      rx.offer_buffer(Ring::buffer_size, VRING_DESC_F_WRITE);
    }
    run();
    std::vector<Received> all;
    for (; collected_ != rx.used_index() && collected_ != rx.offered; ++collected_) {
      const std::size_t buffer = rx.buffer(collected_ % Ring::size);
      const auto header = ram.get<virtio_vsock_hdr>(buffer);
      const Ports ports{.host = header.src_port, .guest = header.dst_port};
      const std::size_t length = std::min(rx.used_entry(collected_).len - sizeof header, largest_payload);
      all.push_back({{ports, Op{header.op}, header.len, header.flags, header.buf_alloc, header.fwd_cnt},
                     {ram.at(buffer + sizeof header), length}});
    }
    return all;
  }

  Ram ram;
  Ring rx{ram, 0};
  Ring tx{ram, Ram::size / 2};
  std::vector<Fd> accepted;  // the host's ends of the guest's dials
  Multiplexer multiplexer;
  Device device{guest_cid, multiplexer};

 private:
  // The device's end has little room, so that backlogs form.
  static Fd socket_pair(Fd& other) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) < 0) std::abort();
    const int room = 4096;
    ::setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    other = Fd(ends[0]);
    return Fd(ends[1]);
  }

  template <class T>
  void tell(Request request, const T& payload, Fd file = {}) {
    vhost_user::Message message{.request = request, .payload = vhost_user::to_payload(payload)};
    if (file) message.files.push_back(std::move(file));
    if (!device.handle(message)) std::abort();
  }

  std::uint16_t collected_ = 0;
};

}  // namespace envd::vsock::fake
