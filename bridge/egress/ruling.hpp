#pragma once

#include "bridge/egress/secrets.hpp"
#include "bridge/egress/worker/messages.hpp"

namespace envd::egress {

// Fills in the transform's placeholders. Fails if a secret is missing or is not valid where it is used.
Result<Ruling> make_ruling(const Transform& transform, const Secrets& secrets, const std::string& team);

}  // namespace envd::egress
