#include "launcher/vsock/transport.hpp"

namespace envd::vsock {
namespace {

using Header = virtio_vsock_hdr;

constexpr int packets_per_turn = 64;
constexpr std::size_t largest_payload = 64 << 10;  // Linux takes no more in one packet

Packet decode(const Header& header) {
  return {.ports = {.host = header.dst_port, .guest = header.src_port},
          .op = header.type == VIRTIO_VSOCK_TYPE_STREAM ? Op{header.op} : Op::invalid,  // answered with a reset
          .length = header.len,
          .flags = header.flags,
          .buf_alloc = header.buf_alloc,
          .fwd_cnt = header.fwd_cnt};
}

Header encode(const Packet& packet, std::uint64_t guest_cid) {
  return {.src_cid = host_cid,
          .dst_cid = guest_cid,
          .src_port = packet.ports.host,
          .dst_port = packet.ports.guest,
          .len = packet.length,
          .type = VIRTIO_VSOCK_TYPE_STREAM,
          .op = static_cast<std::uint16_t>(packet.op),
          .flags = packet.flags,
          .buf_alloc = packet.buf_alloc,
          .fwd_cnt = packet.fwd_cnt};
}

Result<bool> drain_tx(Virtqueue& tx, Multiplexer& multiplexer, std::uint64_t guest_cid) {
  for (int count = 0; count < packets_per_turn; ++count) {
    TRY_LET(chain, tx.peek());
    if (!chain) return false;
    Header header{};
    chain->buffers.copy_to(&header, sizeof header);
    if (chain->buffers.size() < sizeof header + header.len)
      return fail(Code::invalid_argument, "a packet is cut short");
    // Drop packets for other CIDs without an error: any process in the guest can send them.
    if (header.src_cid == guest_cid && header.dst_cid == host_cid) {
      multiplexer.from_guest(decode(header), chain->buffers.slice(sizeof header, header.len));
    }
    tx.hand_back(*chain, 0);
  }
  return true;
}

Result<bool> fill_rx(Virtqueue& rx, Multiplexer& multiplexer, std::uint64_t guest_cid) {
  for (int count = 0; count < packets_per_turn; ++count) {
    if (!multiplexer.may_have_packet()) return false;
    TRY_LET(chain, rx.peek());
    if (!chain) return false;
    const Buffers room = chain->buffers.slice(sizeof(Header), largest_payload);
    if (room.size() == 0) return fail(Code::invalid_argument, "a receive buffer has no room for data");
    const auto packet = multiplexer.to_guest(room);
    if (!packet) return false;
    const Header header = encode(*packet, guest_cid);
    chain->buffers.copy_from(&header, sizeof header);
    rx.hand_back(*chain, sizeof header + packet->length);
  }
  return true;
}

}  // namespace

Result<bool> exchange_packets(Virtqueue& rx, Virtqueue& tx, Multiplexer& multiplexer, std::uint64_t guest_cid) {
  TRY_LET(more_from_guest, drain_tx(tx, multiplexer, guest_cid));
  TRY_LET(more_to_guest, fill_rx(rx, multiplexer, guest_cid));
  return more_from_guest || more_to_guest;
}

}  // namespace envd::vsock
