// The SDKs run every command in `/bin/bash -l`. This makes that work in any container image.
#pragma once

#include <string>

#include "process/spec.hpp"

namespace envd::process {

// Gives the program to run, which is another shell if the image has no /bin/bash. Adds to `env` what lets the command's
// PATH outlast /etc/profile. Anything but a login shell is left as it is. Blocks.
std::string adapt_login_shell(const Invocation& invocation, Environment& env);

}  // namespace envd::process
