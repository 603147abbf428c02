// What the bridge changes in the heads that pass through it. No I/O.
#pragma once

#include <optional>
#include <string_view>

#include "bridge/guest/endpoint.hpp"
#include "bridge/proxy/routing.hpp"
#include "rpc/http/head.hpp"

namespace envd::bridge {

// How a request came.
struct Arrival {
  std::string_view client_ip;  // empty on a Unix socket
  bool encrypted = false;
};

// Puts the port wherever the mask says ${PORT}.
std::string expand_host_mask(std::string mask, std::uint16_t port);

bool has_api_key(const http::Headers& headers, std::string_view api_key);
bool has_access_token(const http::Headers& headers, const Access& access);
bool has_traffic_token(const http::Headers& headers, const Access& access);

// Max-Forwards, for the two methods that it limits.
std::optional<std::uint64_t> forwards_left(const http::RequestHead& request);

// For another process of the bridge, which does all the checking.
http::RequestHead head_for_bridge(const http::RequestHead& request);
// Drops what belongs to the client's connection, and each credential that the guest has no need of. `Upgrade` is there
// only if the guest may agree to it. The caller frames the body.
http::RequestHead head_for_guest(const http::RequestHead& request, const Destination& destination, const Access& access,
                                 const Arrival& arrival, std::string_view api_key);

// Drops what belongs to the guest's connection, and whatever would let a guest act on an origin that it shares.
http::Headers headers_for_client(const http::Headers& answer, RoutedBy routed_by);

}  // namespace envd::bridge
