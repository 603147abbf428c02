// The ways in which a sandbox's guest first starts. Each fills the sandbox's empty directory.
#pragma once

#include <string>

#include "launcher/microvm/vmm.hpp"

namespace envd::launcher {

struct StartOptions {
  std::string token_hash;
  bool rotates_token = false;
  std::string egress_certificate;
};

struct Started {
  Template description;
  std::string address;
  std::string previous_token;  // the launcher's temporary token, if it has called the agent
  std::string build_id;
};

// Restores the template's warm image, which is made on first use, or else boots cold. `size` is the guest's.
Result<Started> start_from_template(Vmm& vmm, const Template& source, const MachineSize& size,
                                    const StartOptions& options);
// Restores a snapshot, or boots one that has no memory.
Result<Started> start_from_image(Vmm& vmm, const Template& image, std::string_view token_hash);

}  // namespace envd::launcher
