#pragma once

#include <string>

#include "process/seccomp.hpp"

namespace envd::agent {

// Compiles each NAME.json of the directory as the profile NAME. One bad file fails them all.
Result<> load_seccomp_profiles(const std::string& directory, process::SeccompProfiles& profiles);

}  // namespace envd::agent
