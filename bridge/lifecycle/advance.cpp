// The state machine's `advance`: the transition that follows each step's outcome.
#include "bridge/guest/agents.hpp"
#include "bridge/lifecycle/transitions.hpp"

namespace envd::bridge {
namespace {

using namespace transitions;

constexpr std::size_t longest_message = 8192;
constexpr int disk_is_full = 507;
constexpr std::int64_t seconds_to_find_room = 60;

Transition fail_to_boot(SandboxRecord record, const Error& error, Timestamp now) {
  // A failed first registration is only forgotten: no sandbox existed, and the guest is not ours to kill.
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
  // Remember this, since a workload could hide the network device before the next check.
  if (agent.has_network_device && !record.network_isolated) record.network_isolated = false;
}

Transition after_initialize(SandboxRecord record, const AgentReport& agent, Timestamp now) {
  take_report(record, agent);
  const bool is_unclaimed = record.pooled && !record.intent.timeout;
  return record.reachable() || is_unclaimed ? settle(std::move(record)) : start_running(std::move(record), now);
}

// Undoes a failed resume. That resume may have asked to drop the memory, but this pause must keep it.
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
  // The requested step is done, but the workload may still be frozen, or the agent may hold another token.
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

// The agent may have applied the new settings even though its response was lost, so send it the record's values again.
// A registered guest is exempt: by then its owner may have put another guest at that address.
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
  // A pause on timeout need not be saved: with a full disk, an unsaved pause is better than killing the sandbox.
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

// A failed auto-pause ends the sandbox, unless the cause is a full disk: then it is tried again later.
Transition after_failed_expiry(SandboxRecord record, const Error& error, Timestamp now) {
  if (error.status != disk_is_full)
    return end(std::move(record), EndReason::timeout, error.message.substr(0, longest_message), now);
  if (record.end_at) record.end_at = std::max(*record.end_at, Timestamp{now.seconds + seconds_to_find_room, 0});
  return after_failed_pause(std::move(record), error);
}

Transition after_failed_resume(SandboxRecord record, const Error& error) {
  if (record.state == State::paused) return pause_again(std::move(record), error);
  // A launcher that does not support resume cannot have stopped the guest.
  return error.code == Code::unimplemented ? act(std::move(record), Step::initialize) : retry_later(std::move(record));
}

// Snapshot the guest even if its agent is unresponsive, which may be the reason for the snapshot. A disk-only snapshot
// does need the agent.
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

// Only an explicit kill reports the failure to a client. Either way, the step is retried.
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
  // Keep the new address whatever follows, since the launcher need not report it again.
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
    case Step::resume:  // its outcome is a GuestStatus, which `advance` handles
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
