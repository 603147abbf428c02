// The state machine's `decide`: the first transition for each request.
#include <algorithm>

#include "bridge/lifecycle/transitions.hpp"

namespace envd::bridge {
namespace {

using namespace transitions;

Result<> check_running(const SandboxRecord& record) {
  if (record.state == State::running) return {};
  return fail(Code::failed_precondition, "sandbox '{}' is paused", record.id);
}

// Checks that the launcher can act on the sandbox's running guest.
Result<> check_controllable(const SandboxRecord& record) {
  TRY(check_running(record));
  if (!record.launched) {
    return fail(Code::unimplemented,
                "sandbox '{}' was registered, not made by a launcher, so only its owner can do that", record.id);
  }
  if (record.settled()) return {};
  return fail(Code::unavailable, "sandbox '{}' has not yet recovered from a call that failed; try again", record.id);
}

// A transition that changes only the record. A step that awaits a retry stays pending.
Transition amend(SandboxRecord record) { return saved({.record = std::move(record)}); }

// As with E2B, a resume grants five minutes at least, so that a short timeout does not pause it over and over.
Timeout renewed_timeout(const SandboxRecord& record) {
  if (!record.end_at || record.policy.lifetime == never) return {never};
  return {std::max(record.policy.lifetime, default_lifetime)};
}

Transition start_resuming(SandboxRecord record, std::optional<Timeout> timeout, bool keep_memory) {
  record.intent = {.other_token = record.intent.other_token,
                   .keep_memory = keep_memory,
                   .timeout = timeout.value_or(renewed_timeout(record))};
  return act(std::move(record), Step::resume);
}

// The longer of an idle timeout and the one that the sandbox has.
Timeout no_shorter(const SandboxRecord& record, Timeout timeout) {
  if (!timeout.idle || timeout.seconds == never) return timeout;
  const bool has_none = record.policy.idle_timeout == 0 && !record.end_at;
  return {has_none ? never : std::max(timeout.seconds, record.policy.idle_timeout), true};
}

Transition extend(const SandboxRecord& record, Timeout timeout, Timestamp now) {
  SandboxRecord changed = record;
  if (!record.end_at) {
    if (timeout.idle && timeout.seconds != 0) start_timeout(changed, no_shorter(record, timeout), now);
    return amend(std::move(changed));
  }
  start_timeout(changed, {timeout.seconds}, now);
  return amend(!changed.end_at || changed.end_at > record.end_at ? changed : record);
}

void restore_from(SandboxRecord& record, const SnapshotRecord& origin) {
  record.intent.origin_id = origin.id;
  record.intent.other_token = origin.access_token;
  if (origin.sandbox_id != record.id) record.access.public_traffic &= origin.public_traffic;
}

SandboxRecord registered(SandboxRecord record, const request::Register& request) {
  if (request.network_isolated || record.address != request.address) record.network_isolated = request.network_isolated;
  record.address = request.address;
  record.access.network = request.network.value_or(record.access.network);
  record.access.mounts = request.mounts.value_or(record.access.mounts);
  if (!request.access_token.empty()) record.access.access_token = request.access_token;
  if (!request.template_id.empty()) record.template_id = request.template_id;
  record.metadata = request.metadata.value_or(record.metadata);
  record.access.public_traffic = request.public_traffic.value_or(record.access.public_traffic);
  record.access.https_ports = request.https_ports.value_or(record.access.https_ports);
  record.policy.idle_timeout = request.idle_timeout.value_or(record.policy.idle_timeout);
  // Variables are replaced as a whole, as the agent does.
  GuestSettings kept = std::exchange(record.settings, request.settings);
  if (request.settings.env_vars) kept.env_vars.reset();
  record.settings.inherit(kept);
  record.intent = {.other_token = request.previous_token, .timeout = request.timeout};
  return record;
}

Result<Transition> on(SandboxRecord record, const request::Create& request, Timestamp) {
  record.launched = true;
  if (!record.pooled) record.intent.timeout = request.timeout;
  record.policy.lifetime = std::max<std::int64_t>(request.timeout.seconds, 0);
  if (request.origin) {
    restore_from(record, *request.origin);
    record.settings.inherit(request.origin->settings);
    record.access.network = request.origin->network;
  }
  record.access.network = request.network.value_or(record.access.network);
  return saved(act(std::move(record), Step::create));
}

// No save is needed: the intent saved when the pooled guest was created covers the claim too.
Result<Transition> on(SandboxRecord record, const request::Claim& request, Timestamp now) {
  if (!record.pooled || !record.settled()) return fail(Code::aborted, "sandbox '{}' is not in a pool", record.id);
  const SandboxRecord& wanted = request.wanted;
  Access access = wanted.access;
  access.access_token = record.access.access_token;
  access.traffic_token = record.access.traffic_token;
  access.network = request.creation.network.value_or(NetworkRules());
  record.access = std::move(access);
  record.team = wanted.team;
  record.idempotency = wanted.idempotency;
  record.metadata = wanted.metadata;
  record.policy = wanted.policy;
  record.policy.lifetime = std::max<std::int64_t>(request.creation.timeout.seconds, 0);
  record.intent.timeout = request.creation.timeout;
  record.started_at = now;

  const GuestSettings in_guest = std::exchange(record.settings, wanted.settings);
  record.settings.inherit(in_guest);
  const bool concerns_agent =
      record.settings != in_guest || record.access.network.need_enforcing || !record.access.mounts.empty();
  return concerns_agent ? act(std::move(record), Step::initialize) : start_running(std::move(record), now);
}

Result<Transition> on(SandboxRecord record, const request::Register& request, Timestamp) {
  SandboxRecord proposal = registered(record, request);
  const bool is_new = record.state == State::starting && record.intent.step == Step::none && !record.launched;
  if (is_new) return saved(act(std::move(proposal), Step::initialize));
  if (!record.reachable()) {
    return fail(Code::already_exists, "sandbox '{}' is {}", record.id, record.visible() ? "paused" : "ending");
  }
  if (request.previous_token.empty()) proposal.intent.other_token = record.access.access_token;
  const bool rotates = proposal.access.access_token != record.access.access_token;
  if (rotates) record.intent.other_token = proposal.access.access_token;
  record.intent.reset_connections = request.reset_connections;
  record.intent.proposal = std::make_shared<const SandboxRecord>(std::move(proposal));
  return saved(act(std::move(record), Step::reregister));
}

// Like every end, a kill proceeds even if the record cannot be saved: a full disk must not keep a guest alive.
Result<Transition> on(SandboxRecord record, const request::Kill&, Timestamp now) {
  return end(std::move(record), EndReason::killed, "", now);
}

Result<Transition> on(SandboxRecord record, const request::Pause& request, Timestamp) {
  TRY(check_controllable(record));
  record.intent.keep_memory = request.keep_memory;
  return saved(act(std::move(record), Step::pause));
}

Result<Transition> on(SandboxRecord record, const request::Resume& request, Timestamp) {
  if (record.state != State::paused) return fail(Code::already_exists, "sandbox '{}' is already running", record.id);
  Transition resuming = saved(start_resuming(std::move(record), request.timeout, request.keep_memory));
  resuming.record.intent.auto_pause = request.auto_pause;
  return resuming;
}

Result<Transition> on(SandboxRecord record, const request::Connect& request, Timestamp now) {
  if (record.state == State::running) return extend(record, request.timeout.value_or(Timeout()), now);
  std::optional<Timeout> timeout = request.timeout;
  if (timeout) timeout = no_shorter(record, *timeout);
  return saved(start_resuming(std::move(record), timeout, request.keep_memory));
}

Result<Transition> on(SandboxRecord record, const request::Wake&, Timestamp) {
  if (record.state == State::running) return amend(std::move(record));
  // After a cold boot, the server that the traffic is meant for would not be running.
  if (record.paused_without_memory)
    return fail(Code::failed_precondition, "sandbox '{}' was paused without its memory", record.id);
  return saved(start_resuming(std::move(record), std::nullopt, true));
}

Result<Transition> on(SandboxRecord record, const request::SetTimeout& request, Timestamp now) {
  TRY(check_running(record));
  start_timeout(record, request.timeout, now);
  EventData data;
  if (record.end_at) data.new_end = to_rfc3339(*record.end_at);
  return announcing(amend(std::move(record)), EventType::updated, std::move(data));
}

Result<Transition> on(const SandboxRecord& record, const request::Extend& request, Timestamp now) {
  TRY(check_running(record));
  return extend(record, request.timeout, now);
}

Result<Transition> on(SandboxRecord record, const request::Update& request, Timestamp now) {
  record.access.public_traffic = request.public_traffic.value_or(record.access.public_traffic);
  record.access.masked_host = request.masked_host.value_or(record.access.masked_host);
  record.access.https_ports = request.https_ports.value_or(record.access.https_ports);
  if (request.network) {
    if (request.network->need_enforcing || record.access.network.need_enforcing) TRY(check_running(record));
    record.access.network = *request.network;
  }
  if (request.paused_retention) {
    record.policy.paused_retention = *request.paused_retention;
    if (record.state == State::paused) record.retained_since = now;
  }
  return announcing(amend(std::move(record)), EventType::updated);
}

Result<Transition> on(SandboxRecord record, const request::Snapshot& request, Timestamp) {
  TRY(check_controllable(record));
  record.intent.snapshot_id = request.id;
  record.intent.keep_memory = request.keep_memory;
  return saved(act(std::move(record), Step::freeze));
}

Result<Transition> on(SandboxRecord record, const request::RollBack& request, Timestamp) {
  record.intent = {};  // drop any pending recovery, since that guest is being replaced
  TRY(check_controllable(record));
  restore_from(record, request.origin);
  record.settings = request.origin.settings;
  record.access.network = request.network.value_or(record.access.network);
  record.size = {};
  return saved(act(std::move(record), Step::clear));
}

Result<Transition> on(SandboxRecord record, const request::Expire&, Timestamp now) {
  if (!record.reachable() || !record.policy.auto_pause) return end(std::move(record), EndReason::timeout, "", now);
  record.intent.keep_memory = record.policy.auto_pause_memory;
  return act(std::move(record), Step::expire);
}

// The interrupted step may be unstarted, partly done or complete, so only idempotent steps are repeated.
Result<Transition> on(SandboxRecord record, const request::Recover&, Timestamp now) {
  const Step step = record.intent.step;
  if (record.state == State::ending) {
    const End first = record.end.value_or(End{.time = now});
    return end(std::move(record), first.reason, first.message, first.time);
  }
  // No client has seen a sandbox that is still starting, so it is discarded.
  if (record.state == State::starting) {
    if (!record.launched) return act(std::move(record), Step::forget);
    return end(std::move(record), EndReason::failed_to_boot, "the bridge stopped while it was starting", now);
  }
  // A registered guest's owner got no response, and will repeat the call if the guest still exists.
  if (step == Step::none || !record.launched) return settle(std::move(record));
  if (!record.intent.origin_id.empty()) return act(std::move(record), Step::clear);
  if (step == Step::pause || step == Step::expire) return act(std::move(record), Step::pause);
  if (record.state == State::paused) return start_resuming(record, std::nullopt, record.intent.keep_memory);
  const bool guest_runs = step == Step::initialize || step == Step::reregister;
  return act(std::move(record), guest_runs ? Step::initialize : Step::resume);
}

Result<Transition> on(SandboxRecord record, const request::Reconcile& request, Timestamp now) {
  const GuestStatus& status = request.status;
  if (status.state == GuestStatus::State::exited) return lose_guest(record, status, now);
  const bool is_paused = status.state == GuestStatus::State::paused;
  if (record.state == State::running && !status.address.empty() && status.address != record.address) {
    record.address = status.address;
    return act(std::move(record), Step::initialize);
  }
  if (is_paused == (record.state == State::paused)) return Transition{.record = std::move(record)};
  record.intent.keep_memory = true;
  return act(std::move(record), is_paused ? Step::resume : Step::pause);
}

}  // namespace

Result<Transition> decide(const SandboxRecord& record, const Request& request, Timestamp now) {
  return std::visit([&](const auto& chosen) { return on(record, chosen, now); }, request);
}

}  // namespace envd::bridge
