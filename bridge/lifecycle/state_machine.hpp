// A sandbox's life as two pure functions. `decide` starts on a request, and `advance` goes on from a step's outcome.
// The caller saves each transition's record, performs its step if it is told to, and reports back:
//
//   create     create → initialize
//   claim      initialize, or nothing
//   pause      pause
//   resume     resume → initialize
//   snapshot   freeze → snapshot → initialize
//   rollback   clear → create → initialize
//   any end    kill → forget
//
// A failed step may still have had its effect, so it leads on to steps that make the guest match the record again. If
// those fail too, the record keeps its step, and `Recover` takes it up later, just as it does after a restart.
#pragma once

#include <variant>

#include "base/result.hpp"
#include "bridge/guest/agents.hpp"
#include "bridge/lifecycle/event_format.hpp"
#include "bridge/lifecycle/machines.hpp"
#include "bridge/lifecycle/record.hpp"

namespace envd::bridge {

namespace request {

// For a new record, which holds what the caller asked for.
struct Create {
  Timeout timeout;
  std::optional<SnapshotRecord> origin;
  std::optional<NetworkRules> network;  // overrides the origin's rules
  MachineSize expected_size;            // for admission, until the launcher reports the real size
};
// For a pooled sandbox, which becomes what `wanted` asks for.
struct Claim {
  SandboxRecord wanted;
  Create creation;
};
// For a new record or a running sandbox. What is left empty stays as it is.
struct Register {
  std::string address;
  std::string access_token;
  std::string previous_token;
  std::string template_id;
  GuestSettings settings;
  std::optional<StringMap> metadata;
  std::optional<bool> public_traffic;
  std::optional<Ports> https_ports;
  std::optional<std::int64_t> idle_timeout;
  std::optional<Timeout> timeout;
  bool reset_connections = false;
  std::optional<NetworkRules> network;
  std::optional<bool> network_isolated;
  std::optional<Mounts> mounts;
};
struct Kill {};
struct Pause {
  bool keep_memory = true;
};
// With no timeout, the sandbox gets the one that it was created with.
struct Resume {
  std::optional<Timeout> timeout;
  std::optional<bool> auto_pause;
  bool keep_memory = true;
};
// Resumes the sandbox if it is paused, and otherwise extends its timeout.
struct Connect {
  std::optional<Timeout> timeout;
  bool keep_memory = true;
};
// Resumes a paused sandbox because traffic has arrived for it.
struct Wake {};
struct SetTimeout {
  Timeout timeout;
};
// Like SetTimeout, but never shortens the timeout.
struct Extend {
  Timeout timeout;
};
struct Update {
  std::optional<std::int64_t> paused_retention;
  std::optional<bool> public_traffic;
  std::optional<std::string> masked_host;
  std::optional<Ports> https_ports;
  std::optional<NetworkRules> network;
};
struct Snapshot {
  std::string id;
  bool keep_memory = true;
};
struct RollBack {
  SnapshotRecord origin;
  std::optional<NetworkRules> network;  // overrides the sandbox's rules
};

// Requests that the bridge makes itself.
struct Expire {};
struct Recover {};
struct Reconcile {
  GuestStatus status;
};

}  // namespace request

using Request =
    std::variant<request::Create, request::Claim, request::Register, request::Kill, request::Pause, request::Resume,
                 request::Connect, request::Wake, request::SetTimeout, request::Extend, request::Update,
                 request::Snapshot, request::RollBack, request::Expire, request::Recover, request::Reconcile>;

namespace outcome {

struct Done {};
using Initialized = AgentReport;

}  // namespace outcome

// A GuestStatus is the outcome of a resume, and of any other step that finds the guest to have exited.
using Outcome = std::variant<outcome::Done, Launched, outcome::Initialized, GuestStatus, Error>;

struct LifecycleEvent {
  EventType type;
  EventData data;
};

struct Transition {
  SandboxRecord record;
  // Whether to perform the record's step now.
  bool act = false;
  // If the record cannot be saved, this transition is not taken, and the step before it counts as failed.
  bool must_save = false;
  // Whether open requests to the guest must end.
  bool cut_connections = false;
  // Whether the VMM has reset its sockets. Parked connections survive that.
  bool sockets_reset = false;
  std::optional<LifecycleEvent> event;
  // Returned to the client after the last step. A later transition's error replaces it.
  std::optional<Error> error;
};

// An error is a refusal, and nothing has changed.
Result<Transition> decide(const SandboxRecord& record, const Request& request, Timestamp now);
// Do not call this after a successful `forget` step: the record no longer exists.
Transition advance(const SandboxRecord& record, const Outcome& outcome, Timestamp now);

// When the sandbox times out if nothing changes, ignoring the idle timeout.
std::optional<Timestamp> fixed_end(const SandboxRecord& record);

}  // namespace envd::bridge
