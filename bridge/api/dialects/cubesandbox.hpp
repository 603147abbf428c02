// What CubeSandbox's SDKs expect of the API, where that differs from E2B's. Their spellings are always understood. The
// requests that both APIs have, with different meanings, follow Call::dialect: above all, a timeout is idle time.
#pragma once

#include "bridge/lifecycle/record.hpp"

namespace envd::bridge::cubesandbox {

// The default of a stock CubeSandbox cluster.
inline constexpr Timeout default_timeout{never};

// Reads the `lifecycle` field of a create call.
void read_lifecycle(JsonObject& body, SandboxRecord& record);

}  // namespace envd::bridge::cubesandbox
