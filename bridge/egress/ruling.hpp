#pragma once

#include "bridge/egress/secrets.hpp"
#include "bridge/egress/worker/messages.hpp"

namespace envd::egress {

// The transform with its placeholders filled. It fails if a secret is missing or cannot go where it is wanted.
Result<Ruling> make_ruling(const Transform& transform, const Secrets& secrets, const std::string& team);

}  // namespace envd::egress
