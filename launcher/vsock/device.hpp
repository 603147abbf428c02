// The vhost-user device: answers QEMU's requests, and runs the queues while QEMU has them started.
//
// QEMU starts the queues when the guest's driver is ready. It stops them when it stops the guest, and also when the
// driver resets the device. Only the next start tells the two apart: after a reset, the queues do not resume at their
// old positions. Until then streams and new connections wait.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "base/fd.hpp"
#include "launcher/vsock/guest_memory.hpp"
#include "launcher/vsock/multiplexer.hpp"
#include "launcher/vsock/vhost_user.hpp"
#include "launcher/vsock/virtqueue.hpp"

namespace envd::vsock {

class Device {
 public:
  // The third queue, for events, stays with QEMU.
  enum Queue : std::size_t { rx, tx };
  // A payload, for the requests that are answered with one.
  using Reply = std::optional<std::string>;

  Device(std::uint64_t guest_cid, Multiplexer& multiplexer) : guest_cid_(guest_cid), multiplexer_(multiplexer) {}

  // Only QEMU can cause an error here, never the guest.
  Result<Reply> handle(vhost_user::Message& message);

  // The eventfd that says when the guest has offered buffers, or -1. The caller clears it.
  int kick(Queue queue) const { return rings_[queue].kick.get(); }
  // Does a bounded amount of work, and returns whether there may be more. A driver that violates the protocol loses its
  // connections, and is not served until it resets the device.
  bool run();

 private:
  struct Ring {
    QueueLayout layout;
    std::uint16_t position = 0;
    bool enabled = false;
    Fd kick;  // none while it is stopped
    Fd call;
    std::optional<Virtqueue> queue;  // set while both rings run; it then holds the current position
  };

  Result<Reply> apply(vhost_user::Message& message);
  Result<Reply> apply_to_ring(vhost_user::Message& message);
  Result<> set_memory(const vhost_user::Message& message);
  Result<Reply> config(const vhost_user::Message& message) const;
  Result<> open_queues();
  void close_queues();
  void give_up_on_driver(const Error& violation);

  std::uint64_t guest_cid_;
  Multiplexer& multiplexer_;
  std::uint64_t features_ = 0;
  GuestMemory memory_;
  std::array<Ring, 2> rings_;
  bool driver_is_broken_ = false;
  int violations_logged_ = 0;
};

}  // namespace envd::vsock
