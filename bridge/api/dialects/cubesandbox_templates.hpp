// CubeSandbox's templates: one call makes one from an image, whose own command is the start command.
#pragma once

#include "bridge/templates/record.hpp"

namespace envd::bridge::cubesandbox {

// CubeSandbox's name for a build's status.
std::string job_status(const BuildRecord& build);

}  // namespace envd::bridge::cubesandbox
