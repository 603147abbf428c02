// The process that parses one sandbox's outbound DNS, TLS and HTTP. It makes no policy decisions and opens no
// connections, and is given only the secrets that this sandbox's rules name, one request at a time.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace envd::egress {

// `envd-bridge egress-worker SANDBOX_ID ROOTS_FILE`. The id is there for `ps`.
inline constexpr std::string_view worker_command = "egress-worker";

// Takes jobs from the channel that is its standard input, until that closes.
Result<> run_worker(const std::string& roots_file);

}  // namespace envd::egress
