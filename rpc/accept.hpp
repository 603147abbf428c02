#pragma once

#include <cstddef>
#include <functional>

#include "base/fd.hpp"
#include "base/task_group.hpp"

namespace envd {

// Spawns `serve` into `connections` for each caller, until it is cancelled. While that holds `limit` tasks, callers
// wait in the kernel's backlog.
Task<> accept_all(Fd listener, TaskGroup& connections, std::size_t limit, std::function<Task<>(Fd)> serve);

}  // namespace envd
