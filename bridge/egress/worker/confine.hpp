#pragma once

#include "base/result.hpp"

namespace envd::egress {

// Installs a seccomp filter and a memory limit. Afterwards the process can use only the descriptors that it has or is
// sent: it cannot open files, create sockets, reach other processes or write to the bridge's log.
Result<> confine();

}  // namespace envd::egress
