// Converts records to API messages.
#pragma once

#include "bridge/api/call.hpp"

namespace envd::bridge {

// The value for a message's `team` field: empty for the operator.
std::string shown_team(const std::string& team);

ConnectedSandbox to_connected(const Sandbox& sandbox, const Call& call);
ListedSandbox to_listed(const Sandbox& sandbox);
SandboxDetail to_detail(const Sandbox& sandbox, const Call& call);
SnapshotView to_snapshot_view(const SnapshotRecord& record);

}  // namespace envd::bridge
