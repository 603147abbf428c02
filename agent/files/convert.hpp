// Conversions between a call and the fs layer.
#pragma once

#include <string_view>

#include "agent/call.hpp"
#include "fs/caller.hpp"
#include "fs/watch_event.hpp"
#include "rpc/messages/filesystem.hpp"

namespace envd::agent {

// For an RPC: the Basic user.
Result<fs::Caller> caller_of(const Call& call);
// For REST, which names the user itself. An empty name is the default user.
Result<fs::Caller> caller_named(const Call& call, std::string_view username);

msg::EntryInfo to_message(fs::Entry entry);
msg::FilesystemEvent to_message(fs::WatchEvent event);

}  // namespace envd::agent
