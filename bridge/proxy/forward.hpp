#pragma once

#include "bridge/guest/guest.hpp"
#include "bridge/proxy/routing.hpp"
#include "rpc/http/exchange.hpp"

namespace envd::bridge {

// Sends one request over the link and relays the response, streaming both bodies concurrently. After a 101 it relays
// bytes until both sides have ended. An error is the guest's fault, and may come after the response has begun.
Task<Result<>> forward(http::Exchange& exchange, http::RequestHead head, RoutedBy routed_by, Guest& guest, Link& link);

// Like `forward`, to another process of the bridge.
Task<Result<>> forward_unchanged(http::Exchange& exchange, http::Client& client);
// Like `forward`, to another node.
Task<Result<>> forward_to_node(http::Exchange& exchange, http::RequestHead head, http::Client& client);

}  // namespace envd::bridge
