// The listening sockets in the agent's network namespace. Reading them blocks.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace envd::guest {

enum class Protocol { tcp, udp };

struct OpenPort {
  Protocol protocol = Protocol::tcp;
  std::uint16_t port = 0;
  std::string address;  // "0.0.0.0", "::1"; an IPv4 address that is mapped into IPv6 is given as IPv4
  uid_t uid = 0;
  std::uint64_t inode = 0;
  pid_t pid = 0;  // these two come from find_owners
  std::string process_name;

  bool on_loopback() const { return address == "::1" || address.starts_with("127."); }
};

// Takes the format of /proc/net/tcp, tcp6, udp and udp6, and leaves out what is connected.
std::vector<OpenPort> parse_socket_table(std::string_view table, Protocol protocol);
Result<std::vector<OpenPort>> open_ports(Protocol protocol);

// Sets each port's owner to the lowest pid that holds its socket. This scans every descriptor of every visible process.
void find_owners(std::vector<OpenPort>& ports);

}  // namespace envd::guest
