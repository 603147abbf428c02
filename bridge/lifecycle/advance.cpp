// What follows each step.
#include "bridge/guest/agents.hpp"
#include "bridge/lifecycle/transitions.hpp"

namespace envd::bridge {
namespace {

using namespace transitions;

constexpr std::size_t longest_message = 8192;
constexpr int disk_is_full = 507;
constexpr std::int64_t seconds_to_find_room = 60;

Transition fail_to_boot(SandboxRecord record, const Error& error, Timestamp now) {
  // A first registration that fails was never a sandbox, and the guest is its owner's.
  if (!record.launched) return failing(act(std::move(record), Step::forget), error);
  return failing(end(std::move(record), EndReason::failed_to_boot, error.message.substr(0, longest_message), now),
                 error);
}

Result<> check_granted(std::string_view field, std::int64_t wanted, std::int64_t granted) {
  if (wanted == 0 || wanted == granted) return {};
  return fail(Code::unimplemented, "{} is {}, but the launcher gives this template {}", field, wanted, granted);
}

Transition after_create(SandboxRecord record, const Launched& guest, Timestamp now) {
  Result<> granted = check_granted("cpuCount", record.size.cpu_count, guest.size.cpu_count);
  if (granted) granted = check_granted("memoryMB", record.size.memory_mb, guest.size.memory_mb);
  if (!granted) return fail_to_boot(std::move(record), granted.error(), now);
  record.address = guest.address;
  record.size = guest.size;
  record.network_isolated = guest.network_isolated;
  record.settings.inherit(guest.settings);
  record.hostname = guest.hostname;
  record.build_id = guest.build_id;
  if (!guest.previous_token.empty()) record.intent.other_token = guest.previous_token;
  return act(std::move(record), Step::initialize);
}

void take_report(SandboxRecord& record, const AgentReport& agent) {
  record.envd_version = agent.envd_version;
  // It is kept, since a workload could hide the device before it is next asked about.
  if (agent.has_network_device && !record.network_isolated) record.network_isolated = false;
}

Transition after_initialize(SandboxRecord record, const AgentReport& agent, Timestamp now) {
  take_report(record, agent);
  const bool is_unclaimed = record.pooled && !record.intent.timeout;
  return record.reachable() || is_unclaimed ? settle(std::move(record)) : start_running(std::move(record), now);
}

// After a resume that failed. It may have been asked to drop the memory, and this must not.
Transition pause_again(SandboxRecord record, const Error& error) {
  record.intent.keep_memory = true;
  return failing(act(std::move(record), Step::pause), error);
}

// Firecracker resets the guest's end of every vsock connection when it saves, and leaves ours open.
Transition after_saving(Transition next) {
  const std::string& address = next.record.address;
  next.sockets_reset = address.starts_with("hvsock:") || address.starts_with("vsock:");
  return next;
}

Transition after_failed_initialize(SandboxRecord record, const Error& error, Timestamp now) {
  if (record.state == State::paused) return pause_again(std::move(record), error);
  if (!record.reachable()) return fail_to_boot(std::move(record), error, now);
  // The caller's own step is over, but the workload may be frozen, or the token not ours.
  return error.code == refused_by_agent ? settle(std::move(record)) : retry_later(std::move(record));
}

Transition after_reregister(const Intent& intent, const AgentReport& agent, Timestamp now) {
  SandboxRecord record = *intent.proposal;
  take_report(record, agent);
  if (record.intent.timeout) start_timeout(record, *record.intent.timeout, now);
  Transition changed = announcing(saved(settle(std::move(record))), EventType::updated);
  changed.cut_connections = intent.reset_connections;
  return changed;
}

// The agent may have taken the proposal, and only its answer been lost. It is then given the record's values again,
// unless it was registered: by then its owner may have put another guest at that address.
Transition after_failed_reregister(SandboxRecord record, const Error& error) {
  const bool concerns_this_agent =
      record.intent.proposal->address == record.address || !record.intent.other_token.empty();
  if (error.code == refused_by_agent || !concerns_this_agent || !record.launched) {
    return failing(settle(std::move(record)), error);
  }
  record.intent = {.step = Step::initialize, .other_token = record.intent.other_token};
  return failing(retry_later(std::move(record)), error);
}

Transition after_pause(SandboxRecord record, Timestamp now) {
  if (record.state == State::paused) return settle(std::move(record));
  // With a full disk, an expired sandbox is better paused in memory alone than killed.
  const bool was_asked_for = record.intent.step == Step::pause;
  record.state = State::paused;
  record.paused_without_memory = !record.intent.keep_memory;
  record.paused_at = record.retained_since = now;
  Transition paused = announcing(settle(std::move(record)), EventType::paused);
  return was_asked_for ? saved(std::move(paused)) : paused;
}

Transition after_failed_pause(SandboxRecord record, const Error& error) {
  if (record.state == State::paused) {
    const bool is_final =
        error.code == Code::already_exists || error.code == Code::not_found || error.code == Code::unimplemented;
    return is_final ? settle(std::move(record)) : retry_later(std::move(record));
  }
  if (error.code == Code::unimplemented) return failing(act(std::move(record), Step::initialize), error);
  return after_saving(failing(act(std::move(record), Step::resume), error));
}

// A full disk is no reason to lose a sandbox that its owner wanted kept.
Transition after_failed_expiry(SandboxRecord record, const Error& error, Timestamp now) {
  if (error.status != disk_is_full)
    return end(std::move(record), EndReason::timeout, error.message.substr(0, longest_message), now);
  if (record.end_at) record.end_at = std::max(*record.end_at, Timestamp{now.seconds + seconds_to_find_room, 0});
  return after_failed_pause(std::move(record), error);
}

Transition after_failed_resume(SandboxRecord record, const Error& error) {
  if (record.state == State::paused) return pause_again(std::move(record), error);
  // What cannot resume a guest has not stopped it.
  return error.code == Code::unimplemented ? act(std::move(record), Step::initialize) : retry_later(std::move(record));
}

// A guest whose agent is silent can still be saved, and that may be the reason for the snapshot. Its disk alone cannot.
Transition after_failed_freeze(SandboxRecord record, const Error& error) {
  if (error.code != refused_by_agent && record.intent.keep_memory) return act(std::move(record), Step::snapshot);
  return failing(act(std::move(record), Step::initialize), error);
}

Transition after_snapshot(SandboxRecord record, const Error* error) {
  if (error && error->code == Code::unimplemented) return failing(act(std::move(record), Step::initialize), *error);
  const EventData data{.snapshot_id = record.intent.snapshot_id};
  // A launcher that was killed for taking too long has left the guest stopped.
  if (error) return after_saving(failing(act(std::move(record), Step::resume), *error));
  return after_saving(announcing(act(std::move(record), Step::initialize), EventType::checkpointed, data));
}

// Only a caller who asked for the end is told that it is not complete.
Transition after_failed_end(const SandboxRecord& record, const Error& error) {
  const bool was_asked_for = record.end && record.end->reason == EndReason::killed;
  return was_asked_for ? failing(retry_later(record), error) : retry_later(record);
}

Transition after_failure(SandboxRecord record, const Error& error, Timestamp now) {
  switch (record.intent.step) {
    case Step::clear:
    case Step::create: return fail_to_boot(std::move(record), error, now);
    case Step::initialize: return after_failed_initialize(std::move(record), error, now);
    case Step::reregister: return after_failed_reregister(std::move(record), error);
    case Step::pause: return after_failed_pause(std::move(record), error);
    case Step::expire: return after_failed_expiry(std::move(record), error, now);
    case Step::resume: return after_failed_resume(std::move(record), error);
    case Step::freeze: return after_failed_freeze(std::move(record), error);
    case Step::snapshot: return after_snapshot(std::move(record), &error);
    case Step::kill:
    case Step::forget:
    case Step::none: break;
  }
  return after_failed_end(record, error);
}

Transition after_status(SandboxRecord record, const GuestStatus& status, Timestamp now) {
  if (status.state == GuestStatus::State::exited) return lose_guest(record, status, now);
  // It is kept whatever follows, since the launcher need not name it again.
  if (!status.address.empty()) record.address = status.address;
  return act(std::move(record), Step::initialize);
}

Transition after_success(SandboxRecord record, const Outcome& outcome, Timestamp now) {
  const auto agent = [&] { return std::get<outcome::Initialized>(outcome); };
  switch (record.intent.step) {
    case Step::clear: return act(std::move(record), Step::create);
    case Step::create: return after_create(std::move(record), std::get<Launched>(outcome), now);
    case Step::initialize: return after_initialize(std::move(record), agent(), now);
    case Step::reregister: return after_reregister(record.intent, agent(), now);
    case Step::pause:
    case Step::expire: return after_pause(std::move(record), now);
    case Step::freeze: return act(std::move(record), Step::snapshot);
    case Step::snapshot: return after_snapshot(std::move(record), nullptr);
    case Step::kill: return act(std::move(record), Step::forget);
    case Step::resume:  // gives a status
    case Step::forget:
    case Step::none: break;
  }
  return retry_later(std::move(record));
}

}  // namespace

Transition advance(const SandboxRecord& record, const Outcome& outcome, Timestamp now) {
  if (const auto* error = std::get_if<Error>(&outcome)) return after_failure(record, *error, now);
  if (const auto* status = std::get_if<GuestStatus>(&outcome)) return after_status(record, *status, now);
  return after_success(record, outcome, now);
}

}  // namespace envd::bridge
