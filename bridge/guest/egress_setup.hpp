// Turning on a guest's egress, and whether rules would hold for it.
#pragma once

#include <optional>
#include <string>

#include "bridge/guest/guest.hpp"
#include "rpc/egress.hpp"

namespace envd::bridge {

// Both PEM.
struct GuestTrust {
  std::string ca_certificate;
  std::string roots;  // for a guest that has none
};

// Safe to repeat. It is `unimplemented`, with the reason, if this guest cannot have egress, and `unauthenticated` if
// the token is not its agent's.
Task<Result<EgressReadiness>> set_up_egress(Guest& guest, std::string token, const GuestTrust& trust);

// Rules hold only if egress works and is the guest's one way out. `isolated` is what is known of that on the host; the
// agent's word counts only where nothing is.
Result<> check_enforceable(const Result<EgressReadiness>& readiness, std::optional<bool> isolated);

}  // namespace envd::bridge
