// Dials one guest. On an hvsock address the socket is never closed between CONNECT and its reply, even if the caller
// cancels: that crashes vhost-device-vsock, which guests of release 1.0.0 still use.
#pragma once

#include <memory>

#include "base/stream.hpp"
#include "bridge/guest/throttle.hpp"
#include "rpc/address.hpp"

namespace envd::bridge {

class Dialer {
 public:
  explicit Dialer(Address address);

  const Address& address() const { return address_; }
  // May be cancelled. Errors name the failed stage and never the address, since unauthenticated clients see them.
  Task<Result<std::unique_ptr<Stream>>> dial(Duration limit) const;

 private:
  Task<Result<std::unique_ptr<Stream>>> dial_hvsock(Duration limit) const;

  Address address_;
  std::shared_ptr<Throttle> handshakes_;  // shared with handshakes that outlive the Dialer
};

// For a clean shutdown: ends when no hvsock handshake of this process is pending.
Task<> until_handshakes_end();

}  // namespace envd::bridge
