// The commands that run in the guest.
#pragma once

#include "cli/remote.hpp"
#include "rpc/messages/process.hpp"

namespace envd::cli {

Task<Result<std::vector<msg::ProcessInfo>>> list_running(Remote& remote);
// The agent allows duplicate names, as E2B's does, so the CLI checks with this before it starts a named command.
Task<Result<std::optional<msg::ProcessInfo>>> find_running(Remote& remote, const std::string& name);

}  // namespace envd::cli
