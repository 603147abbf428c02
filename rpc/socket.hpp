// Listening on, and dialling, any kind of Address.
#pragma once

#include <sys/socket.h>

#include <array>
#include <memory>

#include "base/stream.hpp"
#include "rpc/address.hpp"

namespace envd {

struct Peer {
  Address address;  // of a Unix peer, the kind alone
  // Unix peers only:
  uid_t uid = -1;
  pid_t pid = 0;
  void describe(Fields& f) { f.add(1, "address", address).add(2, "uid", uid).add(3, "pid", pid); }
};

// Replaces a Unix socket that nobody listens on, and opens the new one to every user: tokens guard it, as on TCP.
Result<Fd> listen_on(const Address& address);
// Tells the port that 0 became.
Result<Address> local_address(int socket);

struct Accepted {
  Fd socket;
  Peer peer;
};
// Fails with EAGAIN when nobody is waiting.
Result<Accepted> accept_from(int listener);

// One attempt, the hvsock handshake included. Its error is `unavailable`, and names the stage that failed.
Task<Result<std::unique_ptr<Stream>>> dial(Address address, Duration timeout);

// Turns on TCP keepalive, with probes after a minute. Accepted sockets inherit it from their listener.
void detect_dead_peers(int socket);

// Stops writing, then discards input until the peer closes or `limit` passes. Closing with input unread would reset
// a TCP connection before the peer has read our last words, and some vsock devices never report such a close.
Task<> close_gently(Stream& stream, Duration limit);

}  // namespace envd
