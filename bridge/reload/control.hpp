// The socket in the state directory by which `envd-bridge reload` reaches a running bridge.
#pragma once

#include <functional>
#include <string>

#include "base/fd.hpp"
#include "base/task.hpp"
#include "base/time.hpp"

namespace envd::bridge::reload {

// For the holder of the directory's lock.
Result<Fd> listen_for_reloads(const std::string& state_directory);

// Takes how long to wait for work that cannot be handed over.
using Reload = std::function<Task<Result<>>(Duration wait)>;
// Serves root and the bridge's own account, and cancels a reload whose caller leaves. Ends after one that succeeds.
Task<> serve_reloads(int listener, Reload reload);

Task<Result<>> ask_to_reload(std::string state_directory, Duration wait);

}  // namespace envd::bridge::reload
