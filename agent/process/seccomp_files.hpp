#pragma once

#include <string>
#include <string_view>

#include "process/seccomp.hpp"

namespace envd::agent {

// The "seccomp" object of the OCI runtime specification, or a profile of Docker's or Podman's.
Result<process::SeccompProfile> parse_seccomp_profile(std::string_view json);
// Compiles each NAME.json of the directory as the profile NAME. One bad file fails them all.
Result<> load_seccomp_profiles(const std::string& directory, process::SeccompProfiles& profiles);

}  // namespace envd::agent
