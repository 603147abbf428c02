#pragma once

#include <array>
#include <string_view>

namespace envd {

// The agent's routes that only a control plane may call, including their subpaths. The agent's table is checked against
// this list when it is compiled, and the bridge blocks clients from them.
inline constexpr auto control_routes =
    std::to_array<std::string_view>({"/init", "/freeze", "/unfreeze", "/fsfreeze", "/fsthaw", "/collapse", "/upgrade",
                                     "/egress", "/mounts", "/connections", "/journal"});

}  // namespace envd
