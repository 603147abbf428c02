// Whether a connection or a DNS query may leave a sandbox. Pure functions.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bridge/egress/policy/policy.hpp"

namespace envd::egress {

// The operator's limits, which no sandbox can override. `ceiling` is the --egress-only allowlist.
struct Bounds {
  std::optional<Destinations> ceiling;
  std::vector<Range> reach;  // private ranges that guests may reach
};

// The protocol detected from a connection's first bytes.
enum class Protocol { unread, other, http, tls };

// A connection, as far as it is known. The guest chooses all but `is_own` and `known_names`.
struct Flow {
  Ipv4 address = 0;
  std::uint16_t port = 0;
  bool is_own = false;                   // the address is one of the host's
  std::vector<std::string> known_names;  // names that this sandbox resolved to the address
  Protocol protocol = Protocol::unread;
  std::string name;  // the SNI or the first Host, if it is a name

  std::string host() const { return name.empty() ? ipv4_text(address) : name; }
};

struct Verdict {
  enum class Action {
    refuse,
    inspect,    // read its first bytes, and decide again
    splice,     // relay its bytes without parsing them
    intercept,  // decrypt it if it is TLS, and check each request
  };

  Action action = Action::refuse;
  std::string rule;    // the deciding rule, as the API or the flags name it
  std::string reason;  // set for a refusal
  // If set, dial this name instead of the guest's address. Each address that it resolves to must also pass `decide`.
  std::string name;
};

Verdict decide(const Policy& policy, const Bounds& bounds, const Flow& flow);

// Whether an open connection may go on under a new policy. `flow` has the address that was really dialled.
bool may_continue(const Policy& policy, const Bounds& bounds, Flow flow, Verdict::Action action);

// Whether the bridge itself serves the flow as DNS over TCP, whatever its destination. Otherwise a guest could query a
// denied name at a resolver whose address is allowed.
bool is_dns_for_bridge(const Policy& policy, const Bounds& bounds, const Flow& flow);

// Checks a server that the host contacts for a sandbox: its proxy or its DNS server. `flow.name` may be empty.
Verdict decide_server(const Bounds& bounds, const Flow& flow);

// Returns a refusal if no sandbox may reach the address.
std::optional<Verdict> forbid(const Bounds& bounds, Ipv4 address, bool is_own);

// `splice` means to resolve the name. `intercept` means that every request to it will be denied: the guest needs a fake
// address so that it can connect and get the denial, but the name must not be sent to any resolver.
Verdict decide_query(const Policy& policy, const Bounds& bounds, std::string_view name);

// Whether CubeSandbox's request rules apply to the flow.
bool has_request_rules(const Policy& policy, const Flow& flow);
// E2B's rule for the host; null if it has none.
const Transform* transform_for(const Policy& policy, std::string_view name);

}  // namespace envd::egress
