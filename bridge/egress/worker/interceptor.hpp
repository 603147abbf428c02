// Serves a guest's HTTP in a server's place: each request is put to the bridge, changed as it says, and passed on.
// Redirects are not followed; the guest's next request is judged like any other.
#pragma once

#include <memory>

#include "bridge/egress/worker/upstream.hpp"

namespace envd::egress {

Task<> intercept(std::unique_ptr<Stream> guest, Plan plan, Channel& bridge, Certificates& certificates);

}  // namespace envd::egress
