// Runs the state machine for every sandbox of this host, and keeps the registry, the store and the event log in step
// with it. Calls must not be cancelled, so they are made from within `operations`.
#pragma once

#include <map>
#include <string>

#include "base/operations.hpp"
#include "bridge/guest/registry.hpp"
#include "bridge/guest/throttle.hpp"
#include "bridge/lifecycle/event_log.hpp"
#include "bridge/lifecycle/listing.hpp"
#include "bridge/lifecycle/steps.hpp"
#include "bridge/logs/command_collector.hpp"

namespace envd::bridge {

struct FleetOptions {
  std::string id_prefix;  // names this node, in a cluster
  Duration ready_timeout{};
  Duration guest_timeout{};
  Duration retry_interval = 5s;
};

// The fleet's dependencies. All of them outlive it.
struct FleetParts {
  Registry& registry;
  Store& store;
  Machines& machines;
  Agents& agents;
  EventLog& events;
  Operations& operations;
  Admission& admission;
  SandboxLogs& logs;
  CommandCollector& commands;
};

// A sandbox with its lock held: no other task may change it until this is destroyed.
struct Held {
  Held(SandboxPtr which, Mutex::Lock key) : sandbox(std::move(which)), lock(std::move(key)) {}
  const SandboxRecord& record() const { return sandbox->record(); }

  SandboxPtr sandbox;
  Mutex::Lock lock;
};

struct Change {
  SandboxPtr sandbox;
  State before;
};

class Fleet {
 public:
  using Sandboxes = std::map<std::string, SandboxPtr, std::less<>>;

  Fleet(FleetParts parts, FleetOptions options);

  // Loads the sandboxes from the store, and finishes or undoes what a crash interrupted.
  Result<> recover();
  // Stops the timers. If the store is not durable it also kills the launcher's guests, which a restart could not find.
  Task<> close();

  // Sandboxes in every state: an id is in use from the start of its launch to the end of its kill.
  const Sandboxes& all() const { return sandboxes_; }
  // Finds a running or paused sandbox, or fails as `not_found`.
  Result<SandboxPtr> find(std::string_view id, std::string_view team = operator_team) const;
  const Listing& listing() const { return listing_; }

  // Assigns the new sandbox an id and tokens, and boots it. Failure leaves no guest behind.
  Task<Result<SandboxPtr>> create(SandboxRecord record, request::Create request);
  // For a sandbox that was created as `pooled`.
  Task<Result<SandboxPtr>> claim(SandboxPtr pooled, request::Claim request, Admission::Reservation reservation);
  Task<Result<>> discard(SandboxPtr pooled);
  Task<Result<>> probe(const Sandbox& pooled);
  Task<Result<Change>> put(std::string id, std::string team, request::Register request, Duration ready_timeout);
  // Locks the sandbox, and runs the request to its last step.
  Task<Result<Change>> apply(std::string id, Request request);

  // The two halves of `apply`, for a caller with more to do under the same lock.
  Task<Result<Held>> hold(std::string id);
  Task<Result<>> run(const Held& held, const Request& request);
  // Immediately retries any unfinished step of an earlier request, before a request that needs a healthy guest.
  Task<> settle(const Held& held);

 private:
  // In fleet.cpp.
  SandboxPtr add(SandboxRecord record, Admission::Reservation reservation);
  Task<Result<>> run_in_turn(SandboxPtr sandbox, Request request);
  bool is_current(const SandboxPtr& sandbox) const;
  std::string first_token(const std::string& id, const std::string& address);
  void keep_unconfirmed_token(const std::string& id, const std::string& address, const std::string& token);

  // In fleet_run.cpp.
  Task<Result<>> run(const Held& held, const Request& request, Duration agent_timeout);
  Task<Result<>> run_steps(const Held& held, const Request& request, Duration agent_timeout);
  Task<Result<>> prepare(Sandbox& sandbox, const Request& request);
  Task<Result<>> resize(Sandbox& sandbox, const MachineSize& size);
  void recount(Sandbox& sandbox);
  Task<Result<>> commit(const SandboxPtr& changed, const Transition& transition);
  void publish(const SandboxPtr& sandbox, bool reconnect);
  void forget(Sandbox& sandbox);

  // In fleet_watch.cpp.
  Task<> watch(SandboxPtr sandbox, TimePoint last_check);
  Task<Throttle::Slot> until_inspection_due(SandboxPtr sandbox, TimePoint& last_check);
  Task<Result<>> reconcile(std::string id, Throttle::Slot slot);
  Task<Result<>> recover_or_expire(SandboxPtr sandbox);

  FleetParts parts_;
  FleetOptions options_;
  Steps steps_;
  Sandboxes sandboxes_;
  Listing listing_;
  Throttle inspections_;
  // By id and address: tokens that an agent may have accepted during a registration that did not complete.
  std::map<std::pair<std::string, std::string>, std::string> unconfirmed_tokens_;
  TaskGroup timers_;
};

}  // namespace envd::bridge
