// Dials one guest. On an hvsock address a dial is never closed between its CONNECT and the answer, whoever gives up on
// it: vhost-device-vsock, which guests of the first release still run, dies of that.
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
  // It may be cancelled. Errors name the stage that failed, and never the address: they are shown to anyone.
  Task<Result<std::unique_ptr<Stream>>> dial(Duration limit) const;

 private:
  Task<Result<std::unique_ptr<Stream>>> dial_hvsock(Duration limit) const;

  Address address_;
  std::shared_ptr<Throttle> handshakes_;  // shared with those that outlive this
};

// For a clean stop: ends when no handshake of this process waits for its answer.
Task<> until_handshakes_end();

}  // namespace envd::bridge
