// Listening on, and dialling, any kind of Address.
#pragma once

#include <sys/socket.h>

#include <array>
#include <memory>

#include "base/stream.hpp"
#include "rpc/address.hpp"

namespace envd {

struct Peer {
  Address address;  // only the kind is set for a Unix peer
  // Unix peers only:
  uid_t uid = -1;
  pid_t pid = 0;
  void describe(Fields& f) { f.add(1, "address", address).add(2, "uid", uid).add(3, "pid", pid); }
};

// Replaces a stale Unix socket, and makes the new one accessible to every user: tokens protect it, as on TCP.
Result<Fd> listen_on(const Address& address);
// The bound address, including the port that the kernel chose for port 0.
Result<Address> local_address(int socket);

struct Accepted {
  Fd socket;
  Peer peer;
};
// Fails with EAGAIN when no connection is pending.
Result<Accepted> accept_from(int listener);

// One attempt, the hvsock handshake included. Its error is `unavailable`, and names the stage that failed.
Task<Result<std::unique_ptr<Stream>>> dial(Address address, Duration timeout);

// Turns on TCP keepalive, with probes after a minute. Accepted sockets inherit it from their listener.
void detect_dead_peers(int socket);

// Stops writing, then discards input until the peer closes or `limit` passes. Closing with input unread would reset a
// TCP connection before the peer has read our last data, and some vsock devices never report such a close.
Task<> lingering_close(Stream& stream, Duration limit);

}  // namespace envd
