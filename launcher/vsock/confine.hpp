#pragma once

#include "base/result.hpp"

namespace envd::vsock {

// From here on, any system call that serving does not need kills the process: it can open no file, run no program,
// signal no process and reach no network. Sanitized builds are left free, because their runtimes need most of that.
Result<> confine();

}  // namespace envd::vsock
