// The loop around the state machine: save the intent, perform the step, report the outcome.
#include "base/log.hpp"
#include "base/runtime.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/lifecycle/fleet.hpp"
#include "bridge/lifecycle/state_format.hpp"
#include "bridge/metrics/metrics.hpp"

namespace envd::bridge {
namespace {

// A short timeout for a background repair, since it holds the sandbox's lock and will be retried anyway.
constexpr Duration repair_timeout = 1s;

void log_change(const SandboxRecord& before, const SandboxRecord& after) {
  if (before.state == State::running && after.state == State::paused) {
    log::info("sandbox paused", {{"sandboxID", after.id}});
  } else if (before.state == State::paused && after.state == State::running) {
    log::info("sandbox resumed", {{"sandboxID", after.id}});
  } else if (after.end && !before.end && !after.pooled) {
    ++metrics().ends[name_of(after.end->reason)];
    // The lines after the first are the guest's console, which may hold its secrets.
    const std::string_view cause = cut(after.end->message, '\n').first;
    if (after.end->reason == EndReason::crashed)
      log::warn("guest is gone", {{"sandboxID", after.id}, {"error", cause}});
  }
}

template <class... Requests>
bool is_one_of(const Request& request) {
  return (std::holds_alternative<Requests>(request) || ...);
}

SandboxLogEntry to_log_entry(const SandboxRecord& record, const LifecycleEvent& event) {
  SandboxLogEntry entry{Timestamp::now(), "info", "lifecycle", fmt::format("sandbox {}", short_name_of(event.type))};
  const EventData& data = event.data;
  entry.fields = {{"endAt", data.new_end}, {"snapshotID", data.snapshot_id}, {"rolledBackTo", data.rolled_back_to}};
  std::erase_if(entry.fields, [](const auto& field) { return field.second.empty(); });
  if (event.type == EventType::created) entry.fields["template"] = printable(record.template_id.substr(0, 256));
  if (!record.end) return entry;
  entry.fields["reason"] = name_of(record.end->reason);
  if (record.end->reason == EndReason::crashed || record.end->reason == EndReason::failed_to_boot)
    entry.level = "error";
  return entry;
}

}  // namespace

Task<Result<>> Fleet::run(const Held& held, const Request& request) {
  if (held.record().state == State::ending) co_return fail(Code::not_found, "sandbox '{}' has ended", held.record().id);
  co_return co_await run(held, request, options_.ready_timeout);
}

Task<> Fleet::settle(const Held& held) {
  if (!held.sandbox->needs_recovery()) co_return;
  const Request request = request::Recover();
  (void)co_await run(held, request, held.record().reachable() ? repair_timeout : options_.ready_timeout);
}

Task<Result<>> Fleet::resize(Sandbox& sandbox, const MachineSize& size) {
  const Resources held = sandbox.reservation.resources();
  CO_TRY_LET(reservation, co_await parts_.admission.admit(sandbox.record().team, resources_of_sandbox(size), held));
  sandbox.reservation = std::move(reservation);
  co_return {};
}

// Updates the sandbox's reservation. A paused guest's memory is on disk, so it is not counted.
void Fleet::recount(Sandbox& sandbox) {
  const SandboxRecord& record = sandbox.record();
  Resources resources = resources_of_sandbox(record.size);
  if (record.state == State::paused) resources.memory_mb = 0;
  sandbox.reservation = {parts_.admission, record.team, resources};
}

// Reserves the resources that the request adds, and fetches the command journal before the guest is lost or copied.
Task<Result<>> Fleet::prepare(Sandbox& sandbox, const Request& request) {
  using namespace request;
  if (sandbox.record().state == State::paused && is_one_of<Resume, Connect, Wake>(request)) {
    CO_TRY(parts_.admission.check_free_memory());
    CO_TRY(co_await resize(sandbox, sandbox.record().size));
  }
  if (const auto* rollback = std::get_if<RollBack>(&request)) CO_TRY(co_await resize(sandbox, rollback->origin.size));
  if (is_one_of<Kill, Expire, Pause, Snapshot, RollBack, Register>(request))
    co_await parts_.commands.collect(sandbox.endpoint());
  co_return {};
}

Task<Result<>> Fleet::run(const Held& held, const Request& request, Duration agent_timeout) {
  CO_TRY(co_await prepare(*held.sandbox, request));
  Result<> outcome = co_await run_steps(held, request, agent_timeout);
  if (is_current(held.sandbox)) recount(*held.sandbox);
  co_return std::move(outcome);
}

Task<Result<>> Fleet::run_steps(const Held& held, const Request& request, Duration agent_timeout) {
  Sandbox& sandbox = *held.sandbox;
  CO_TRY_LET(transition, decide(sandbox.record(), request, Timestamp::now()));
  const Result<> begun = co_await commit(held.sandbox, transition);
  if (!begun && sandbox.record().state == State::starting && !sandbox.record().launched) forget(sandbox);
  CO_TRY(begun);
  // A client's request resets the idle timeout.
  if (transition.must_save) sandbox.endpoint()->note_use();

  std::optional<Error> error = transition.error;
  while (transition.act) {
    // An agent that was just running gets a shorter timeout than one that is booting.
    const bool is_repair = sandbox.record().reachable() && !sandbox.record().intent.proposal;
    const Duration limit = is_repair ? std::min(agent_timeout, options_.guest_timeout) : agent_timeout;
    Outcome outcome = co_await steps_.perform(sandbox, limit);
    // The guest may be larger than was expected.
    if (const auto* guest = std::get_if<Launched>(&outcome); guest && sandbox.record().state == State::starting) {
      const Result<> admitted = co_await resize(sandbox, guest->size);
      if (!admitted) outcome = admitted.error();
    }
    if (sandbox.record().intent.step == Step::forget && !std::holds_alternative<Error>(outcome)) {
      forget(sandbox);
      break;
    }
    transition = advance(sandbox.record(), outcome, Timestamp::now());
    const Result<> committed = co_await commit(held.sandbox, transition);
    if (!committed) {
      transition = advance(sandbox.record(), committed.error(), Timestamp::now());
      (void)co_await commit(held.sandbox, transition);
    }
    if (transition.error) error = transition.error;
  }
  // Only `initialize` reattaches parked connections, so abort any that are still parked.
  if (const auto& guest = sandbox.endpoint()->guest(); guest && guest->parking().is_parked())
    guest->parking().abandon();
  if (error) co_return *error;
  co_return {};
}

Task<Result<>> Fleet::commit(const SandboxPtr& changed, const Transition& transition) {
  Sandbox& sandbox = *changed;
  const SandboxRecord& next = transition.record;
  const bool was_ending = sandbox.record().state == State::ending;
  const bool needs_saving = next != sandbox.record() || !sandbox.saved;
  // A restart undoes a start at any stage, so the first saved intent covers all of the start's steps.
  const bool is_covered = next.intent.step == Step::forget || (next.state == State::starting && !transition.must_save);
  if (needs_saving && !is_covered) {
    const Result<> saved = co_await parts_.store.save(next);
    if (transition.must_save) CO_TRY(saved);
    sandbox.saved = static_cast<bool>(saved);
  }

  const bool moved = next.address != sandbox.record().address;
  if (next.reachable() && !sandbox.record().reachable()) {
    sandbox.endpoint()->note_use();
    sandbox.endpoint()->commands_fetched_at = Clock::now();
  }
  log_change(sandbox.record(), next);
  sandbox.update(next);
  if (const auto& guest = sandbox.endpoint()->guest(); guest && transition.sockets_reset) guest->note_reset();
  publish(changed, moved || transition.cut_connections);
  if (transition.event && !was_ending) parts_.logs.add(*sandbox.endpoint(), to_log_entry(next, *transition.event));
  if (transition.event) co_await parts_.events.add(next, *transition.event, was_ending);
  co_return {};
}

// Update the registry before closing connections, so that a disconnected client that asks finds the sandbox gone.
void Fleet::publish(const SandboxPtr& sandbox, bool reconnect) {
  const SandboxRecord& record = sandbox->record();
  const EndpointPtr& endpoint = sandbox->endpoint();
  if (record.visible()) {
    parts_.registry.add(endpoint);
    listing_.add(sandbox);
  } else {
    parts_.registry.remove(*endpoint);
    listing_.remove(*sandbox);
  }
  if (!record.reachable()) {
    endpoint->replace_guest(nullptr);
  } else if (reconnect || !endpoint->guest()) {
    endpoint->replace_guest(*steps_.guest_at(record.address));  // the address was validated on input
  }
}

void Fleet::forget(Sandbox& sandbox) {
  if (const std::optional<End>& end = sandbox.record().end; end && !sandbox.record().pooled) {
    log::info("sandbox ended", {{"sandboxID", sandbox.id()}, {"reason", name_of(end->reason)}});
  }
  sandbox.reservation = {};
  sandboxes_.erase(sandbox.id());
  sandbox.updated.notify();
  release_memory_soon();
}

}  // namespace envd::bridge
