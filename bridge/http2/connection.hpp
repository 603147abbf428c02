#pragma once

#include <memory>

#include "rpc/http/server.hpp"

namespace envd::bridge::http2 {

// Serves a connection that has begun with HTTP/2's preface, until it closes. It is an http::Server::Http2.
Task<> serve(http::Server& server, Stream& stream, const Peer& peer, http::Server::ConnectionAccount& account);

}  // namespace envd::bridge::http2
