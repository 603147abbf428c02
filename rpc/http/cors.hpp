// CORS for a service that tokens guard and that has no cookies: any origin, and never with credentials.
#pragma once

#include "rpc/http/exchange.hpp"

namespace envd::http {

// Answers the request if it is a preflight, and tells whether it was.
bool answer_preflight(Exchange& exchange);
// Adds the CORS response headers, if the request has an Origin.
void allow_any_origin(Exchange& exchange);

}  // namespace envd::http
