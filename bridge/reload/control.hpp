// The socket in the state directory by which `envd-bridge reload` reaches a running bridge.
#pragma once

#include <functional>
#include <string>

#include "base/fd.hpp"
#include "base/task.hpp"
#include "base/time.hpp"

namespace envd::bridge::reload {

// The caller must hold the state directory's lock.
Result<Fd> listen_for_reloads(const std::string& state_directory);

// Performs a reload. `wait` is the timeout for work that cannot be handed over.
using Reload = std::function<Task<Result<>>(Duration wait)>;
// Accepts only root and the bridge's own uid, and cancels a reload whose client disconnects. Returns after a successful
// reload.
Task<> serve_reloads(int listener, Reload reload);

Task<Result<>> ask_to_reload(std::string state_directory, Duration wait);

}  // namespace envd::bridge::reload
