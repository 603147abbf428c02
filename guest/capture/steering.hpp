// An sk_lookup BPF program that hands two sockets of ours whatever is sent to an address that is not the guest's: one
// gets every TCP connection, and the other every datagram for port 53. It needs Linux 5.9, and no module.
#pragma once

#include <netinet/in.h>

#include <set>

#include "base/fd.hpp"

namespace envd::guest {

// Whether this kernel knows such programs. Loads none.
bool can_steer();

// It lasts as long as this object.
class Steering {
 public:
  static Result<Steering> attach(int tcp_listener, int udp_socket, const std::set<in_addr_t>& own_addresses);

  // Traffic for these, and for 127.0.0.0/8, goes to the guest's own servers.
  Result<> exempt(const std::set<in_addr_t>& own_addresses);

 private:
  Fd sockets_;
  Fd exempt_map_;
  Fd link_;
  std::set<in_addr_t> exempt_;
};

}  // namespace envd::guest
