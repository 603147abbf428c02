// The loop around the state machine: save the intent, perform the step, report the outcome.
#include "base/log.hpp"
#include "base/runtime.hpp"
#include "base/text.hpp"
#include "bridge/lifecycle/fleet.hpp"
#include "bridge/lifecycle/state_format.hpp"
#include "bridge/metrics/metrics.hpp"

namespace envd::bridge {
namespace {

// A repair that nobody has asked for holds the sandbox's turn, and will be tried again.
constexpr Duration brief_patience = 1s;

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

}  // namespace

Task<Result<>> Fleet::run(const Held& held, const Request& request) {
  if (held.record().state == State::ending) co_return fail(Code::not_found, "sandbox '{}' has ended", held.record().id);
  co_return co_await run(held, request, limits_.ready_timeout);
}

Task<> Fleet::settle(const Held& held) {
  if (!held.sandbox->needs_recovery()) co_return;
  const Request request = request::Recover();
  (void)co_await run(held, request, held.record().reachable() ? brief_patience : limits_.ready_timeout);
}

Task<Result<>> Fleet::run(const Held& held, const Request& request, Duration patience) {
  Sandbox& sandbox = *held.sandbox;
  CO_TRY_LET(transition, decide(sandbox.record(), request, Timestamp::now()));
  const Result<> begun = co_await commit(sandbox, transition);
  if (!begun && sandbox.record().state == State::starting && !sandbox.record().launched) forget(sandbox);
  CO_TRY(begun);
  // What a caller asks for counts as use.
  if (transition.must_save) sandbox.endpoint()->note_use();

  std::optional<Error> error = transition.error;
  while (transition.act) {
    // An agent that was up a moment ago is not waited for as one that boots.
    const bool is_repair = sandbox.record().reachable() && !sandbox.record().intent.proposal;
    const Duration limit = is_repair ? std::min(patience, limits_.guest_timeout) : patience;
    const Outcome outcome = co_await steps_.perform(sandbox, limit);
    if (sandbox.record().intent.step == Step::forget && !std::holds_alternative<Error>(outcome)) {
      forget(sandbox);
      break;
    }
    transition = advance(sandbox.record(), outcome, Timestamp::now());
    const Result<> committed = co_await commit(sandbox, transition);
    if (!committed) {
      transition = advance(sandbox.record(), committed.error(), Timestamp::now());
      (void)co_await commit(sandbox, transition);
    }
    if (transition.error) error = transition.error;
  }
  // Only an `initialize` attaches parked connections again.
  if (const auto& guest = sandbox.endpoint()->guest(); guest && guest->parking().is_parked())
    guest->parking().abandon();
  if (error) co_return *error;
  co_return {};
}

Task<Result<>> Fleet::commit(Sandbox& sandbox, const Transition& transition) {
  const SandboxRecord& next = transition.record;
  const bool was_ending = sandbox.record().state == State::ending;
  const bool is_news = next != sandbox.record() || !sandbox.saved;
  // A restart undoes a start however far it had come, so the intent that was saved first covers all of its steps.
  const bool is_covered = next.intent.step == Step::forget || (next.state == State::starting && !transition.must_save);
  if (is_news && !is_covered) {
    const Result<> saved = co_await parts_.store.save(next);
    if (transition.must_save) CO_TRY(saved);
    sandbox.saved = static_cast<bool>(saved);
  }

  const bool moved = next.address != sandbox.record().address;
  if (next.reachable() && !sandbox.record().reachable()) sandbox.endpoint()->note_use();
  log_change(sandbox.record(), next);
  sandbox.update(next);
  if (const auto& guest = sandbox.endpoint()->guest(); guest && transition.sockets_reset) guest->note_reset();
  publish(sandbox, moved || transition.cut_connections);
  if (transition.event) co_await parts_.events.add(next, *transition.event, was_ending);
  co_return {};
}

// The registry comes first, so that a client whose stream is cut finds the sandbox gone when it asks why.
void Fleet::publish(const Sandbox& sandbox, bool reconnect) {
  const SandboxRecord& record = sandbox.record();
  const EndpointPtr& endpoint = sandbox.endpoint();
  if (record.visible()) {
    parts_.registry.add(endpoint);
  } else {
    parts_.registry.remove(*endpoint);
  }
  if (!record.reachable()) {
    endpoint->replace_guest(nullptr);
  } else if (reconnect || !endpoint->guest()) {
    endpoint->replace_guest(*steps_.guest_at(record.address));  // it was parsed when it came
  }
}

void Fleet::forget(Sandbox& sandbox) {
  if (const std::optional<End>& end = sandbox.record().end; end && !sandbox.record().pooled) {
    log::info("sandbox ended", {{"sandboxID", sandbox.id()}, {"reason", name_of(end->reason)}});
  }
  sandboxes_.erase(sandbox.id());
  sandbox.updated.notify();
  release_memory_soon();
}

}  // namespace envd::bridge
