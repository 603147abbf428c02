// The program that makes a template's files: `envd-template job`. docs/builds.md has the contract.
#pragma once

#include <functional>
#include <string>

#include "base/task.hpp"
#include "bridge/templates/build_log.hpp"

namespace envd::bridge {

// Runs `PROGRAM VERB` with the request on stdin. Once `cancellation` has ended, the program is told to stop and given
// time to clean up. A failure's message is the last error that it reported.
Task<Result<>> run_builder(std::string program, std::string verb, std::string request,
                           std::function<void(const LogEntry&)> on_entry, Task<> cancellation);

}  // namespace envd::bridge
