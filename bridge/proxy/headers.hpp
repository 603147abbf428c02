// What the bridge changes in the heads that pass through it. No I/O.
#pragma once

#include <optional>
#include <string_view>

#include "bridge/guest/endpoint.hpp"
#include "bridge/proxy/routing.hpp"
#include "bridge/teams/keys.hpp"
#include "rpc/http/head.hpp"

namespace envd::bridge {

// The request header with the credential that proves that another node of the cluster sent the request.
inline constexpr std::string_view peer_header = "Envd-Peer";
// Set in the response to a peer request if the client authenticated, which the forwarding node cannot check itself.
inline constexpr std::string_view authenticated_header = "Envd-Peer-Authenticated";

// The client's connection, for the X-Forwarded headers.
struct Arrival {
  std::string_view client_ip;  // empty on a Unix socket
  bool encrypted = false;
};

// Puts the port wherever the mask says ${PORT}.
std::string expand_host_mask(std::string mask, std::uint16_t port);

// The owner of the API key in the request, if it has a valid one.
std::optional<Team> team_of(const http::Headers& headers, const Keys& keys);
bool has_access_token(const http::Headers& headers, const Access& access);
bool has_traffic_token(const http::Headers& headers, const Access& access);

// Max-Forwards, for the two methods that it limits.
std::optional<std::uint64_t> forwards_left(const http::RequestHead& request);

void add_forwarded_for(http::Headers& headers, std::string_view client_ip);

// The head to forward to another process or node of the bridge, which does all the checking.
http::RequestHead head_for_bridge(const http::RequestHead& request);
// Drops hop-by-hop headers, and each credential that the guest does not need. `Upgrade` is kept only if the guest is
// allowed to accept it. The caller frames the body.
http::RequestHead head_for_guest(const http::RequestHead& request, const Destination& destination, const Access& access,
                                 const Arrival& arrival, const Keys& keys);

// Drops hop-by-hop headers, and those that would let a guest affect an origin that it shares with other sandboxes.
http::Headers headers_for_client(const http::Headers& answer, RoutedBy routed_by);

}  // namespace envd::bridge
