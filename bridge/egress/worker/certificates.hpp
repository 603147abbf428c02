// A worker's parsed certificates. Parsing one costs more time and memory than the connection that it is for.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "bridge/tls/tls.hpp"

namespace envd::egress {

class Certificates {
 public:
  explicit Certificates(Fd roots_file) : roots_file_(std::move(roots_file)) {}

  // The host's root certificates, parsed on first use since most sandboxes never need them.
  Result<bridge::TlsTrust> roots();
  Result<bridge::TlsIdentity> identity(const std::string& pem);

 private:
  Fd roots_file_;
  std::optional<Result<bridge::TlsTrust>> roots_;
  std::map<std::string, bridge::TlsIdentity> identities_;  // keyed by PEM text
};

}  // namespace envd::egress
