// A virtio-vsock packet is a 44-byte header, followed by a payload if it is `data`. A connection is named by its two
// ports. Every header also carries its sender's flow control: how many bytes it can hold (buf_alloc), and how many it
// has passed on so far (fwd_cnt).
#pragma once

#include <linux/virtio_vsock.h>

#include <bit>
#include <compare>
#include <cstdint>

namespace envd::vsock {

static_assert(std::endian::native == std::endian::little, "virtio's fields are read without conversion");

inline constexpr std::uint64_t host_cid = 2;

enum class Op : std::uint16_t {
  invalid = VIRTIO_VSOCK_OP_INVALID,
  request = VIRTIO_VSOCK_OP_REQUEST,
  response = VIRTIO_VSOCK_OP_RESPONSE,
  reset = VIRTIO_VSOCK_OP_RST,
  shutdown = VIRTIO_VSOCK_OP_SHUTDOWN,
  data = VIRTIO_VSOCK_OP_RW,
  credit_update = VIRTIO_VSOCK_OP_CREDIT_UPDATE,
  credit_request = VIRTIO_VSOCK_OP_CREDIT_REQUEST,
};

// The flags of a shutdown: what its sender will no longer do.
inline constexpr std::uint32_t shut_receive = VIRTIO_VSOCK_SHUTDOWN_RCV;
inline constexpr std::uint32_t shut_send = VIRTIO_VSOCK_SHUTDOWN_SEND;
inline constexpr std::uint32_t shut_both = shut_receive | shut_send;

struct Ports {
  std::uint32_t host = 0;
  std::uint32_t guest = 0;

  auto operator<=>(const Ports&) const = default;
};

// A packet header copied into our own memory, for either direction. One from the guest may hold any value, also in
// `op`.
struct Packet {
  Ports ports;
  Op op = Op::invalid;
  std::uint32_t length = 0;
  std::uint32_t flags = 0;
  std::uint32_t buf_alloc = 0;
  std::uint32_t fwd_cnt = 0;
};

}  // namespace envd::vsock
