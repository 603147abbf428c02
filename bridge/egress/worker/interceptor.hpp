// Proxies a guest's HTTP: the bridge rules on each request, which is then transformed and forwarded to the server.
// Redirects are not followed; the guest's next request is checked like any other.
#pragma once

#include <memory>

#include "bridge/egress/worker/upstream.hpp"

namespace envd::egress {

Task<> intercept(std::unique_ptr<Stream> guest, Plan plan, Channel& bridge, Certificates& certificates);

}  // namespace envd::egress
