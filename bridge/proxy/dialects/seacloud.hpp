// SeaCloud's SDKs send all sandbox traffic, other ports' included, to the one URL that the API gave them.
#pragma once

#include "bridge/proxy/routing.hpp"

namespace envd::bridge::seacloud {

// Turns /proxy/<port>/rest on the agent's port into /rest on that port.
Result<> follow_proxy_path(Destination& destination);

}  // namespace envd::bridge::seacloud
