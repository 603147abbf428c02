// The life of sandboxes: the one place that changes the registry, and keeps it in step with the launcher and the
// state directory. Its calls must not be cancelled, so they are made from within `operations`.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/operations.hpp"
#include "bridge/api/launcher.hpp"
#include "bridge/api/store.hpp"
#include "bridge/registry.hpp"

namespace envd::bridge {

// Seconds from now; negative is never.
using Lifetime = std::int64_t;
inline constexpr Lifetime default_lifetime = 300;
inline constexpr Lifetime never = -1;

struct FleetLimits {
  std::size_t sandboxes = 0;
  Duration ready_timeout{};
  Duration guest_timeout{};
};

struct Registration {
  SandboxRecord record;  // with no token, it keeps the one that it has or gets a new one
  std::string previous_token;
  Lifetime lifetime = never;
  Duration ready_timeout{};
  bool reset_connections = false;
};

// A sandbox that nobody else may change for as long as this lives.
struct Held {
  Held(SandboxPtr which, Mutex::Lock key) : sandbox(std::move(which)), lock(std::move(key)) {}
  const SandboxRecord& record() const { return sandbox->record(); }

  SandboxPtr sandbox;
  Mutex::Lock lock;
};

class Fleet {
 public:
  Fleet(Registry& registry, const Store& store, const Launcher& launcher, Operations& operations, FleetLimits limits)
      : registry_(registry), store_(store), launcher_(launcher), operations_(operations), limits_(limits) {}

  // Takes over what the state directory holds.
  Result<> recover();
  // Ends the timers. With no state directory it also kills the launcher's guests, which nobody could find again.
  Task<> close();

  // Running or paused, else `not_found`.
  Result<SandboxPtr> find(std::string_view id) const;
  Task<Result<Held>> hold(std::string id);

  // Gives whether the sandbox is new.
  Task<Result<bool>> put(Registration registration);
  // Gives the wish an id and tokens, and boots it. Failure leaves no guest behind.
  Task<Result<SandboxPtr>> create(SandboxRecord wish, Lifetime lifetime, const SnapshotRecord* origin);
  // Resumes it if it is paused. The one call here that may be cancelled.
  Task<Result<>> wake(std::string id);

  // The sandbox is gone even if this fails; the launcher's kill is then tried again until it works.
  Task<Result<>> kill(const Held& held);
  Task<Result<>> pause(const Held& held);
  // With no lifetime, it gets the default, unless it had no deadline.
  Task<Result<>> resume(const Held& held, std::optional<Lifetime> lifetime);
  Task<Result<>> set_lifetime(const Held& held, Lifetime lifetime);
  // The same, unless that would bring its end nearer.
  Task<Result<>> extend(const Held& held, Lifetime lifetime);
  Task<Result<>> set_paused_retention(const Held& held, std::int64_t seconds);
  // Replaces the guest with a copy of the snapshot, under the same id and tokens. Failure ends the sandbox.
  Task<Result<>> roll_back(const Held& held, const SnapshotRecord& snapshot);
  // Sets the guest's clock, and cuts the connections that the snapshot killed.
  Task<Result<>> after_snapshot(const Held& held);

  static Result<> check_running(const Held& held);
  // The launcher knows only its own guests.
  static Result<> check_launched(const Held& held);

 private:
  Result<SandboxPtr> reserve(SandboxRecord record);
  void forget(Sandbox& sandbox);
  bool is_current(const SandboxPtr& sandbox) const { return registry_.entry(sandbox->id()) == sandbox; }
  Result<std::shared_ptr<Guest>> guest_at(std::string_view address) const;
  Task<Result<>> save_then_apply(const Held& held, SandboxRecord record);
  Task<Result<>> apply_registration(const Held& held, Registration registration);
  Task<Result<>> choose_first_token(SandboxRecord& record);
  void keep_unconfirmed_token(const SandboxRecord& record);
  Task<Result<>> boot(const Held& held, std::optional<Lifetime> lifetime, const SnapshotRecord* origin);
  Task<Result<>> resume_if_paused(std::string id);
  Task<> watch(SandboxPtr sandbox);
  Task<Result<>> expire(SandboxPtr sandbox);
  Task<> until_guest_is_silent(SandboxPtr sandbox, TimePoint& next_probe) const;
  Task<Result<>> end_if_crashed(std::string id);

  static std::optional<Timestamp> end_after(Lifetime lifetime);

  Registry& registry_;
  const Store& store_;
  const Launcher& launcher_;
  Operations& operations_;
  FleetLimits limits_;
  Mutex crash_checks_;  // one at a time: after a reboot of the host, every guest is silent at once
  // By id and address: tokens of ours that an agent may have taken, though its registration never came to an end.
  std::map<std::pair<std::string, std::string>, std::string> unconfirmed_tokens_;
  bool discarding_ = false;
  TaskGroup timers_;
};

}  // namespace envd::bridge
