#pragma once

#include "rpc/codec/codec.hpp"
#include "rpc/http/exchange.hpp"

namespace envd::agent {

// How this client needs RPC answers written. It may add a response header that says so.
Style style_for(http::Exchange& exchange);

}  // namespace envd::agent
