// The persistent state of a sandbox or a snapshot. Plain data.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/time.hpp"
#include "bridge/guest/endpoint.hpp"
#include "rpc/messages/launcher.hpp"

namespace envd::bridge {

// Clients see only `running` and `paused`.
enum class State { starting, running, paused, ending };

// The action that is under way, or that has failed and is to be tried again.
enum class Step {
  none,
  create,      // the launcher makes the guest
  initialize,  // the agent gets its token, settings, time and entropy
  reregister,  // like initialize, for a changed registration that applies only if the agent accepts it
  pause,
  expire,  // a pause at the deadline
  resume,
  freeze,  // the agent stops its workload, so that copies wake frozen
  snapshot,
  clear,  // the launcher kills the guest that a rollback replaces
  kill,
  forget,  // the record is erased
};

enum class EndReason { killed, timeout, crashed, failed_to_boot };

// Defined in state_format.cpp, as are the records' `describe` methods.
EnumType describe(State);
EnumType describe(Step);
EnumType describe(EndReason);

inline constexpr std::int64_t never = -1;
inline constexpr std::int64_t default_lifetime = 300;

struct Timeout {
  std::int64_t seconds = default_lifetime;  // or `never`
  bool idle = false;                        // counted from the last use, not from now

  bool operator==(const Timeout&) const = default;
};

inline Resources resources_of_sandbox(const MachineSize& size) { return {1, size.memory_mb, size.disk_size_mb}; }
// The resources of a snapshot or a warm template, whose disk usage includes the saved memory.
inline Resources resources_of_image(const MachineSize& size) { return {.disk_mb = size.memory_mb + size.disk_size_mb}; }

// The client's settings for when a sandbox ends. Times are in seconds, and 0 means none.
struct Policy {
  std::int64_t lifetime = 0;  // what a resume grants; `never` if only idleness ends it
  std::int64_t idle_timeout = 0;
  bool auto_pause = false;
  bool auto_pause_memory = true;
  std::int64_t paused_retention = 0;

  bool operator==(const Policy&) const = default;
};

// Distinguishes a retry of the call that created a sandbox from a different call with the same key.
struct Idempotency {
  std::string key;
  std::string request_hash;  // empty in records of release 1.0.0

  bool operator==(const Idempotency&) const = default;
};

struct SandboxRecord;

// What the bridge is doing to a sandbox. It is saved before each step, so that a restart can finish or undo it.
struct Intent {
  Step step = Step::none;
  std::string origin_id;    // the snapshot that is being restored
  std::string snapshot_id;  // the one that is being taken
  std::string other_token;  // a token that the agent may hold instead of the record's
  bool keep_memory = true;  // false to pause or snapshot the disk alone, or to resume by booting it
  // The fields below are not saved, since no client is waiting for the result after a restart.
  std::optional<Timeout> timeout;                 // starts when the guest is ready
  std::optional<bool> auto_pause;                 // applied when the guest is ready
  std::shared_ptr<const SandboxRecord> proposal;  // the new record, for Step::reregister
  bool reset_connections = false;                 // once the agent accepts the proposal

  bool operator==(const Intent&) const = default;
  void describe(Fields& f);
};

struct End {
  EndReason reason = EndReason::killed;
  std::string message;
  Timestamp time;

  bool operator==(const End&) const = default;
  void describe(Fields& f);
};

struct SandboxRecord {
  std::string id;
  std::string team{operator_team};
  State state = State::starting;
  Intent intent;
  bool launched = false;  // the launcher created the guest, and so also kills it
  bool pooled = false;    // waiting in a warm pool, and not visible to clients
  bool paused_without_memory = false;
  std::string address;
  std::string hostname;  // empty if the guest keeps its own
  std::string build_id;  // the launcher's name for the version of its template; not saved
  Access access;
  std::optional<bool> network_isolated;  // whether egress is its guest's only way out, if that is known
  std::string envd_version;
  std::string template_id;
  Idempotency idempotency;
  StringMap metadata;
  GuestSettings settings;
  MachineSize size;  // before the guest exists, what the caller asked for
  Policy policy;
  Timestamp started_at;
  std::optional<Timestamp> running_since;  // the last start or resume
  std::optional<Timestamp> end_at;
  std::optional<Timestamp> paused_at;
  std::optional<Timestamp> retained_since;  // where the paused retention counts from
  std::optional<End> end;

  bool visible() const { return state == State::running || state == State::paused; }
  // Whether traffic can be sent to the guest. False during a rollback.
  bool reachable() const { return state == State::running && intent.origin_id.empty(); }
  // Whether the sandbox has no pending step.
  bool settled() const { return intent.step == Step::none && (visible() || (pooled && state == State::starting)); }
  bool operator==(const SandboxRecord&) const = default;
  void describe(Fields& f);
};

struct SnapshotRecord {
  std::string id;
  std::string team{operator_team};
  bool complete = false;  // false while being taken or deleted, and for a fork; then erased once unused
  std::string name;
  std::string sandbox_id;
  std::string access_token;  // the token of the saved agent, needed to rotate it after a restore
  GuestSettings settings;
  NetworkRules network;
  Mounts mounts;
  bool public_traffic = true;
  MachineSize size;
  Timestamp taken_at;

  void describe(Fields& f);
};

}  // namespace envd::bridge
