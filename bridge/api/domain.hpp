// The `domain` of the API's answers. There is always one: an SDK that gets none may fall back on its maker's, and send
// a sandbox's tokens there. No I/O.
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

// In lower case, with a port or without.
bool is_domain(std::string_view text);

// `host` is how the caller has addressed the API.
std::string sandbox_domain(const DomainHints& hints, std::string_view host);

}  // namespace envd::bridge
