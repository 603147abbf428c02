// The worker's part in reaching a server, once the bridge has dialled.
#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "bridge/egress/worker/channel.hpp"
#include "bridge/egress/worker/messages.hpp"
#include "bridge/tls/tls.hpp"

namespace envd::egress {

using bridge::TlsTrust;

// The host's. They take long to parse, and most sandboxes never need them.
class Roots {
 public:
  explicit Roots(Fd file) : file_(std::move(file)) {}
  Result<TlsTrust> get();

 private:
  Fd file_;
  std::optional<Result<TlsTrust>> trust_;
};

using StreamOrProblem = std::variant<std::unique_ptr<Stream>, Problem>;

// Waits for an Upstream, goes through its proxy, and verifies TLS with `tls_name` unless that is empty. A problem that
// the bridge does not know of is reported to it.
Task<StreamOrProblem> receive_upstream(Channel& bridge, Roots& roots, std::string tls_name);

Task<> report(Channel& bridge, const Problem& problem);

}  // namespace envd::egress
