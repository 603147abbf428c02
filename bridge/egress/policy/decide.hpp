// Whether a connection or a DNS query may leave a sandbox. Pure functions.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bridge/egress/policy/policy.hpp"

namespace envd::egress {

// The operator's word, which no sandbox can change.
struct Bounds {
  std::optional<Destinations> ceiling;
  std::vector<Range> reach;  // private ranges that are open
};

// What the first bytes of a connection were.
enum class Protocol { unread, other, http, tls };

// A connection, as far as it is known. The guest chooses all but `is_own` and `known_names`.
struct Flow {
  Ipv4 address = 0;
  std::uint16_t port = 0;
  bool is_own = false;                   // the address is one of the host's
  std::vector<std::string> known_names;  // that this sandbox has resolved to the address
  Protocol protocol = Protocol::unread;
  std::string name;  // the SNI or the first Host, if it is a name

  std::string host() const { return name.empty() ? ipv4_text(address) : name; }
};

struct Verdict {
  enum class Action {
    refuse,
    inspect,    // read its first bytes, and ask again
    splice,     // pass its bytes unread
    intercept,  // decrypt it if need be, and judge each request
  };

  Action action = Action::refuse;
  std::string rule;    // that decided, in the words of the API or the command line
  std::string reason;  // of a refusal
  // If there is one, dial this name and not the guest's address. Each address that it has must pass `decide` in turn.
  std::string name;
};

Verdict decide(const Policy& policy, const Bounds& bounds, const Flow& flow);

// Whether an open connection may go on under a new policy. `flow` has the address that was really dialled.
bool may_continue(const Policy& policy, const Bounds& bounds, Flow flow, Verdict::Action action);

// Whether the bridge answers it as DNS over TCP, wherever it was meant to go. Otherwise a name that is not allowed
// could be sent to a resolver whose address is.
bool is_dns_for_bridge(const Policy& policy, const Bounds& bounds, const Flow& flow);

// For an address that a sandbox makes the host talk to by other means: its proxy or its resolver. `name` may be empty.
Verdict decide_server(const Bounds& bounds, const Flow& flow);

// The refusal of an address that is closed to every sandbox.
std::optional<Verdict> forbid(const Bounds& bounds, Ipv4 address, bool is_own);

// `splice` means to resolve the name. `intercept` means that every request to it will be denied: the guest needs an
// address so as to be told that, but no resolver may hear the name.
Verdict decide_query(const Policy& policy, const Bounds& bounds, std::string_view name);

// Whether CubeSandbox's rules judge its requests.
bool has_request_rules(const Policy& policy, const Flow& flow);
// E2B's rule for the host; null if it has none.
const Transform* transform_for(const Policy& policy, std::string_view name);

}  // namespace envd::egress
