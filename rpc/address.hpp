#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/fields.hpp"
#include "base/result.hpp"

namespace envd {

// Where to listen or dial. There is no resolver: a host is an IP address or "localhost".
//
//   tcp://127.0.0.1:80  tcp://[::1]:80  unix:///run/envd.sock  vsock://any:80  vsock://3:80  hvsock:///run/v.sock:80
struct Address {
  enum class Kind { tcp, unix_socket, vsock, hvsock };
  static constexpr std::uint32_t any_cid = 0xFFFFFFFF;

  // http://IP:PORT is treated as tcp://IP:PORT.
  static Result<Address> parse(std::string_view text);
  std::string to_string() const;

  Kind kind = Kind::tcp;
  std::string host;  // the IP address, or the socket's path
  std::uint32_t cid = 0;
  std::uint32_t port = 0;
  void describe(Fields& f) { f.number(1, "kind", kind).bytes(2, "host", host).add(3, "cid", cid).add(4, "port", port); }
};

bool is_ip_address(std::string_view text);
bool is_loopback_ip(std::string_view text);

}  // namespace envd
