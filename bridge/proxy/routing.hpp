// Which sandbox a request is for. No I/O and no state.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "bridge/guest/ports.hpp"

namespace envd::bridge {

// Only `host` gives a sandbox's port a browser origin of its own.
enum class RoutedBy { host, headers, path, signature, proxy_path };

struct Destination {
  std::string sandbox_id;
  std::uint16_t port = agent_port;
  RoutedBy by = RoutedBy::host;
  std::string target;  // path and query, as the guest gets them
};

// The parts of a request that can name a sandbox.
struct Naming {
  std::string_view host;
  std::string_view id_header;
  std::string_view port_header;
  std::string_view target;
};

// Tries the host, the headers and the path, in that order. Returns nullopt if none names a sandbox, and an error if the
// id or port is malformed. An empty `domain` matches any domain.
Result<std::optional<Destination>> find_destination(const Naming& request, std::string_view domain);

// Whether the target, under any decoding, could be one of the agent's routes that only a control plane may call.
bool is_internal_route(std::string_view target);

}  // namespace envd::bridge
