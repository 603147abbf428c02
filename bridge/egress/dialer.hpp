// The one place where egress opens a socket for a guest: directly, or through the operator's proxy and no other way.
#pragma once

#include <optional>
#include <string>

#include "base/fd.hpp"
#include "base/task.hpp"
#include "bridge/egress/policy/names.hpp"

namespace envd::egress {

struct UpstreamProxy {
  // Parses http:// or socks5://, then [USER[:PASSWORD]@]HOST:PORT. Errors do not quote the URL.
  static Result<UpstreamProxy> parse(std::string_view url);

  bool is_socks = false;
  HostAndPort address;
  std::string username;
  std::string password;
};

struct Dialled {
  Fd socket;
  std::string input;  // bytes already read from the socket
};

// Without a proxy, the target's host must be an address.
Task<Result<Dialled>> dial_out(const std::optional<UpstreamProxy>& proxy, HostAndPort target);

}  // namespace envd::egress
