#pragma once

#include "base/result.hpp"

namespace envd::egress {

// From here on the process can use the descriptors that it has or is sent, and nothing else: no file, no new socket, no
// other process, and not the bridge's log. Its memory is bounded.
Result<> confine();

}  // namespace envd::egress
