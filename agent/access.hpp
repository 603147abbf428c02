// Who may call.
#pragma once

#include <optional>

#include "agent/route.hpp"

namespace envd::agent {

enum class Proof {
  none,      // the route asks for none
  token,     // the token, a signature made with it, or the lack of one on an open agent
  own_user,  // see is_own_user
};

// Whether the caller is the agent's own user on the Unix socket, acting for itself and under no limits or seccomp
// profile. It could read the token from the agent's memory, so it is asked for none.
bool is_own_user(const Call& call);

// While the agent is open for want of a token, no web page may drive it.
Result<> refuse_web_pages(const Call& call);
Result<Proof> admit(const Call& call, Access access);
// The user in "Authorization: Basic", if there is one.
Result<std::optional<User>> basic_user(const Call& call);

}  // namespace envd::agent
