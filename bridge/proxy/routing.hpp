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

// Tries the host, the headers and the path, in that order. Gives nothing if none names a sandbox, and an error if one
// does so badly. With an empty `domain`, any will do.
Result<std::optional<Destination>> find_destination(const Naming& request, std::string_view domain);

// Whether any reading of the target is one of the agent's routes that only a control plane may call.
bool is_internal_route(std::string_view target);

}  // namespace envd::bridge
