// One HTTP request on a connection of its own, to an agent or a VMM.
#pragma once

#include <string>

#include "rpc/http/client.hpp"

namespace envd::launcher {

// Any HTTP status counts as success here. `body` is sent as JSON.
Task<Result<http::Response>> fetch(Address address, http::RequestHead head, std::string body, Duration limit);

}  // namespace envd::launcher
