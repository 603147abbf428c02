// systemd's sd_listen_fds(3) and sd_notify(3) protocols. Without systemd, both functions do nothing.
#pragma once

#include <string_view>
#include <vector>

#include "base/fd.hpp"

namespace envd::guest {

// The listeners that a socket unit holds for this process. Call it once, before any thread starts.
Result<std::vector<Fd>> take_activated_sockets();

// Such as "READY=1". It never blocks.
void notify_service_manager(std::string_view state);

}  // namespace envd::guest
