// Enables a guest's egress, and checks whether network rules can be enforced on it.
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

// Rules can be enforced only if egress works and the guest has no other network path. `isolated` is what the host knows
// of that; the agent's own report is used only if the host does not know.
Result<> check_enforceable(const Result<EgressReadiness>& readiness, std::optional<bool> isolated);

}  // namespace envd::bridge
