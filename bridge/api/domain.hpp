// Chooses the `domain` field of API responses. It is never empty: an SDK that gets none may fall back on its vendor's
// domain, and send a sandbox's tokens there. No I/O.
#pragma once

#include <string>
#include <string_view>

namespace envd::bridge {

// Each may be empty.
struct DomainHints {
  std::string flag;      // --domain
  std::string variable;  // E2B_DOMAIN, in the bridge's own environment
  std::string wildcard;  // NAME, of a certificate for *.NAME
};

// Whether `text` is a lower-case domain name, with an optional port.
bool is_domain(std::string_view text);

// `host` is the host that the client used to reach the API.
std::string sandbox_domain(const DomainHints& hints, std::string_view host);

}  // namespace envd::bridge
