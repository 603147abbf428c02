#pragma once

#include "agent/call.hpp"

namespace envd::agent {

// Takes one request through CORS, the token, the user and the route table to its handler. No body is read before
// the token has been checked.
Task<> dispatch(Agent& agent, http::Exchange& exchange, RequestOrigin entrance = {});

}  // namespace envd::agent
