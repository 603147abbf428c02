// What SeaCloud's SDKs expect of the API, where that differs from E2B's. They call it below /api/v1.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "bridge/lifecycle/record.hpp"
#include "rpc/http/head.hpp"
#include "rpc/json_object.hpp"

namespace envd::bridge::seacloud {

// "/sandboxes" from "/api/v1/sandboxes". Any other path is left as it is.
std::string_view without_api_prefix(std::string_view path);
// The bridge's URL as this caller reached it; empty unless the request is in this dialect.
std::string gateway_url(const http::RequestHead& request, bool encrypted);

// Reads the fields of a create call that SeaCloud spells or structures differently.
void read_lifecycle(JsonObject& body, SandboxRecord& record);
// The URL of a sandbox's agent through the gateway; empty if `gateway` is empty.
std::string agent_url(std::string_view gateway, std::string_view sandbox_id);

// These clients make their own page tokens, from the number of items that they have seen.
Result<std::size_t> page_offset(std::string_view token);

}  // namespace envd::bridge::seacloud
