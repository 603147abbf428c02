// The SDKs run every command in `/bin/bash -l`. This makes that work in any container image.
#pragma once

#include <string>

#include "process/spec.hpp"

namespace envd::process {

// Returns the program to run, which is another shell if the image has no /bin/bash. Sets ENVD_PATH in `env` so that the
// command's PATH survives /etc/profile. Anything but a login shell is left unchanged. Blocks.
std::string adapt_login_shell(const Invocation& invocation, Environment& env);

}  // namespace envd::process
