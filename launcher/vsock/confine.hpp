#pragma once

#include "base/result.hpp"

namespace envd::vsock {

// Installs a seccomp filter that kills the process on any syscall that serving does not need: it can open no file, run
// no program, signal no process and reach no network. Sanitized builds get no filter, because their runtimes need most
// of that.
Result<> confine();

}  // namespace envd::vsock
