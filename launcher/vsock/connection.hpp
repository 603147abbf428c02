// One vsock connection as a state machine that does no I/O. Its inputs are the guest's packets and the state of the
// host's socket, and its output is the next packet to send to the guest.
//
//   request, response   open it; a reset in place of the response refuses it
//   data                may be sent only within the receiver's credit: buf_alloc, less what it has not passed on
//   shutdown            ends one direction or both; both is a close, and is answered with a reset
//   reset               ends it at once
//
// Nothing here waits for the guest to confirm a close, so there is no timer. A packet that arrives after the end finds
// no connection, and gets a reset from the multiplexer.
#pragma once

#include <cstdint>
#include <optional>

#include "launcher/vsock/packet.hpp"

namespace envd::vsock {

class Connection {
 public:
  // Our buf_alloc: how many of the guest's bytes may wait for the host to read.
  static constexpr std::uint32_t window = 128 << 10;

  enum class Phase {
    dialing,     // we must send the guest a request
    requested,   // waiting for the guest's response
    responding,  // the guest has connected, and we must send a response
    open,
    resetting,  // we must send a reset
    closed,     // no more packets in either direction
  };

  static Connection dialed_by_host(Ports ports) { return {ports, Phase::dialing}; }
  static Connection dialed_by_guest(const Packet& request);

  // Gives whether the packet has a payload for the host. One that breaks the protocol resets the connection.
  [[nodiscard]] bool receive(const Packet& packet);
  // Of the payloads so far, `count` bytes are still buffered. The rest were written to the host's socket, or discarded.
  void set_backlog(std::uint32_t count) { forwarded_ = received_ - count; }
  // All that the host sent has gone to the guest, and no more will come.
  void host_stopped_sending() { host_shutdown_ |= shut_send; }
  void host_stopped_receiving();
  // Closes the connection without sending the guest a packet.
  void forget() { phase_ = Phase::closed; }

  // The control packet that is due to be sent to the guest, if any.
  std::optional<Op> pending_control_op() const;
  // How many bytes of data the guest can take now.
  std::uint32_t credit() const;
  // Makes the header of the `pending_control_op` packet, or of data within the credit, and counts it as sent.
  Packet send(Op op, std::uint32_t length = 0);

  Ports ports() const { return ports_; }
  Phase phase() const { return phase_; }
  bool guest_may_send() const { return !has_ended() && !(guest_shutdown_ & shut_send); }
  bool guest_may_receive() const { return !has_ended() && !(guest_shutdown_ & shut_receive); }

 private:
  Connection(Ports ports, Phase phase) : ports_(ports), phase_(phase) {}

  bool has_ended() const { return phase_ == Phase::resetting || phase_ == Phase::closed; }
  bool allows(const Packet& packet) const;
  bool owes_credit() const;

  Ports ports_;
  Phase phase_;
  std::uint32_t guest_shutdown_ = 0;
  std::uint32_t host_shutdown_ = 0;
  std::uint32_t announced_shutdown_ = 0;

  // Byte counters, which wrap around. The first three are for data to the guest, the rest for data from it.
  std::uint32_t sent_ = 0;
  std::uint32_t guest_forwarded_ = 0;
  std::uint32_t guest_window_ = 0;

  std::uint32_t received_ = 0;
  std::uint32_t forwarded_ = 0;
  std::uint32_t announced_forwarded_ = 0;
  bool credit_requested_ = false;
};

}  // namespace envd::vsock
