// Authentication of requests.
#pragma once

#include <optional>

#include "agent/route.hpp"

namespace envd::agent {

enum class AuthMethod {
  none,      // the route needs no authentication
  token,     // the token or a signature made with it; also any request to an open agent or by a trusted entrance
  own_user,  // see is_own_user
};

// Whether the caller is the agent's own user on the Unix socket, not a proxy, and under no limits or seccomp profile.
// Such a caller could read the token from the agent's memory, so it needs no token.
bool is_own_user(const Call& call);

// While the agent is open (it has no token yet), refuses requests that may come from a web page.
Result<> refuse_web_pages(const Call& call);
Result<AuthMethod> admit(const Call& call, Access access);
// The user in "Authorization: Basic", if there is one.
Result<std::optional<User>> basic_user(const Call& call);

}  // namespace envd::agent
