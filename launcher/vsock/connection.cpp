#include "launcher/vsock/connection.hpp"

#include <algorithm>

namespace envd::vsock {

Connection Connection::dialed_by_guest(const Packet& request) {
  Connection connection(request.ports, Phase::responding);
  connection.guest_window_ = request.buf_alloc;
  connection.guest_forwarded_ = request.fwd_cnt;
  return connection;
}

bool Connection::allows(const Packet& packet) const {
  if (phase_ != Phase::open) return phase_ == Phase::requested && packet.op == Op::response;
  if (packet.op == Op::data) return guest_may_send() && packet.length <= window - (received_ - forwarded_);
  return packet.op == Op::shutdown || packet.op == Op::credit_update || packet.op == Op::credit_request;
}

bool Connection::receive(const Packet& packet) {
  if (packet.op == Op::reset) phase_ = Phase::closed;
  if (has_ended()) return false;
  if (!allows(packet)) {
    phase_ = Phase::resetting;
    return false;
  }
  guest_window_ = packet.buf_alloc;
  guest_forwarded_ = packet.fwd_cnt;
  switch (packet.op) {
    case Op::response: phase_ = Phase::open; break;
    case Op::data: received_ += packet.length; break;
    case Op::credit_request: credit_requested_ = true; break;
    case Op::shutdown:
      guest_shutdown_ |= packet.flags & shut_both;
      if (guest_shutdown_ == shut_both) phase_ = Phase::resetting;
      break;
    default: break;
  }
  return packet.op == Op::data;
}

void Connection::host_stopped_receiving() {
  host_shutdown_ |= shut_receive;
  // A client that disconnects before the response has abandoned its connect, along with any bytes that it sent ahead.
  if (phase_ == Phase::dialing) phase_ = Phase::closed;
  if (phase_ == Phase::requested) host_shutdown_ = shut_both;
}

std::optional<Op> Connection::pending_control_op() const {
  switch (phase_) {
    case Phase::dialing: return Op::request;
    case Phase::responding: return Op::response;
    case Phase::resetting: return Op::reset;
    case Phase::closed: break;
    case Phase::requested:
      if (host_shutdown_ == shut_both) return Op::shutdown;
      break;
    case Phase::open:
      if (host_shutdown_ != announced_shutdown_) return Op::shutdown;
      if (owes_credit()) return Op::credit_update;
      break;
  }
  return std::nullopt;
}

// An update costs the guest an interrupt, so it waits until a quarter of the window is used. Newer kernels have no more
// in flight than their own buffer would hold, however large ours is.
bool Connection::owes_credit() const {
  return credit_requested_ || forwarded_ - announced_forwarded_ > std::min(window, guest_window_) / 4;
}

std::uint32_t Connection::credit() const {
  if (phase_ != Phase::open || !guest_may_receive() || (host_shutdown_ & shut_send)) return 0;
  const std::uint32_t in_flight = sent_ - guest_forwarded_;
  return guest_window_ - std::min(in_flight, guest_window_);  // the guest may shrink its window
}

Packet Connection::send(Op op, std::uint32_t length) {
  Packet packet{.ports = ports_, .op = op, .length = length, .buf_alloc = window, .fwd_cnt = forwarded_};
  announced_forwarded_ = forwarded_;
  credit_requested_ = false;
  switch (op) {
    case Op::request: phase_ = Phase::requested; break;
    case Op::response: phase_ = Phase::open; break;
    case Op::reset: phase_ = Phase::closed; break;
    case Op::data: sent_ += length; break;
    case Op::shutdown:
      packet.flags = announced_shutdown_ = host_shutdown_;
      if (host_shutdown_ == shut_both) phase_ = Phase::closed;
      break;
    default: break;
  }
  return packet;
}

}  // namespace envd::vsock
