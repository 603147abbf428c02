// An sk_lookup BPF program that steers traffic for addresses other than the guest's to two of our sockets: one gets
// every TCP connection, and the other every datagram for port 53. It needs Linux 5.9, and no module.
#pragma once

#include <netinet/in.h>

#include <set>
#include <vector>

#include "base/handover.hpp"

namespace envd::guest {

// Whether this kernel supports sk_lookup programs. Loads none.
bool can_steer();

// The program stays attached for the life of this object.
class Steering {
 public:
  struct State {
    int sockets = -1, exempt_map = -1, link = -1;
    std::vector<in_addr_t> exempt;
    void describe(Fields& f) {
      f.add(1, "sockets", sockets).add(2, "exempt_map", exempt_map).add(3, "link", link).add(4, "exempt", exempt);
    }
  };
  State save() const;
  static Steering adopt(const State& state);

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
