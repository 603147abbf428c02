#pragma once

#include <cstddef>
#include <functional>

#include "base/fd.hpp"
#include "base/task_group.hpp"

namespace envd {

// Spawns `serve` into `connections` for each accepted socket, until cancelled. While the group holds `limit` tasks, new
// connections wait in the listen backlog.
Task<> accept_all(Fd listener, TaskGroup& connections, std::size_t limit, std::function<Task<>(Fd)> serve);

}  // namespace envd
