#include "bridge/lifecycle/steps.hpp"

#include <algorithm>

#include "base/loop.hpp"

namespace envd::bridge {
namespace {

template <class T>
Task<Result<Outcome>> outcome_of(Task<Result<T>> action) {
  Result<T> result = co_await action;
  CO_TRY(result);
  if constexpr (std::is_void_v<T>) {
    co_return outcome::Done();
  } else {
    co_return std::move(*result);
  }
}

Task<Result<>> nothing() { co_return {}; }

Task<Result<Outcome>> initialized(Task<Result<AgentReport>> call, Event& ended) {
  Result<Outcome> outcome = co_await outcome_of(std::move(call));
  ended.notify();
  co_return std::move(outcome);
}

}  // namespace

Task<Outcome> Steps::perform(const Sandbox& sandbox, Duration agent_timeout) {
  try {
    Result<Outcome> outcome = co_await attempt(sandbox, agent_timeout);
    if (!outcome) co_return outcome.error();
    co_return std::move(*outcome);
  } catch (const std::exception& exception) {
    co_return Error(Code::internal, exception.what());
  }
}

Task<Result<Outcome>> Steps::attempt(const Sandbox& sandbox, Duration agent_timeout) {
  const SandboxRecord& record = sandbox.record();
  switch (record.intent.step) {
    case Step::create: return outcome_of(machines_.create(record));
    case Step::initialize:
    case Step::reregister: return initialize(sandbox, agent_timeout);
    case Step::pause:
    case Step::expire: return pause(sandbox);
    case Step::resume: return outcome_of(machines_.resume(record));
    case Step::freeze: return freeze(sandbox);
    case Step::snapshot:
      return outcome_of(machines_.snapshot(record.id, record.intent.snapshot_id, record.intent.keep_memory));
    case Step::clear:
    case Step::kill: return outcome_of(record.launched ? machines_.kill(record.id) : nothing());
    case Step::forget: return outcome_of(store_.erase(record));
    case Step::none: break;
  }
  return outcome_of(nothing());
}

// While waiting for the agent, polls the launcher to detect that the guest has exited.
Task<Result<Outcome>> Steps::initialize(const Sandbox& sandbox, Duration agent_timeout) {
  const SandboxRecord& record = sandbox.record();
  const SandboxRecord& subject = record.intent.proposal ? *record.intent.proposal : record;
  std::shared_ptr<Guest> guest = sandbox.endpoint()->guest();
  if (!guest || subject.address != record.address || record.intent.reset_connections) {
    CO_TRY_LET(other, guest_at(subject.address));
    guest = std::move(other);
  }

  // Support for network rules and mounts is required only of a new guest, and not again at a resume or a repair.
  const bool is_new = record.state == State::starting || record.intent.proposal || !record.intent.origin_id.empty();
  const Mounts& mounts = subject.access.mounts;
  // A restored guest has the mounts from when the snapshot was taken, which may need removing.
  const bool concerns_mounts = !mounts.empty() || !record.access.mounts.empty() || !record.intent.origin_id.empty();
  const Initialization request{subject.access.access_token,
                               subject.intent.other_token,
                               subject.settings,
                               is_new && subject.access.network.need_enforcing,
                               subject.network_isolated,
                               subject.hostname,
                               concerns_mounts ? std::optional(mounts) : std::nullopt,
                               is_new && !mounts.empty()};
  Event ended;
  Task<Result<Outcome>> call = initialized(agents_.initialize(*guest, request, agent_timeout), ended);
  call.start();
  const TimePoint start = Clock::now();
  while (record.launched && !record.intent.proposal && !call.done()) {
    co_await within(std::clamp<Duration>((Clock::now() - start) / 8, 100ms, 1s), ended.next());
    if (call.done()) break;
    std::optional<GuestStatus> exited = co_await find_exit(record.id);
    if (exited) co_return std::move(*exited);
  }
  co_return co_await call;
}

Task<Result<Outcome>> Steps::freeze(const Sandbox& sandbox) {
  const std::shared_ptr<Guest> guest = sandbox.endpoint()->guest();
  const std::string& token = sandbox.record().access.access_token;
  Result<> frozen = co_await agents_.freeze(*guest, token, guest_timeout_);
  if (!sandbox.record().intent.keep_memory) frozen = co_await agents_.freeze_filesystem(*guest, token);
  co_await guest->park(token);
  CO_TRY(frozen);
  co_return outcome::Done();
}

Task<Result<Outcome>> Steps::pause(const Sandbox& sandbox) {
  const SandboxRecord& record = sandbox.record();
  const std::shared_ptr<Guest> guest = sandbox.endpoint()->guest();
  bool keep_memory = record.intent.keep_memory;
  Result<> paused;
  if (guest && !keep_memory) paused = co_await agents_.freeze_filesystem(*guest, record.access.access_token);
  if (!paused) {
    // The filesystem was not flushed, so dropping the memory would lose data. Keep the memory instead of failing if a
    // bridge that crashed had paused the guest already, or if this is a timeout, with no client to get the error.
    const Result<GuestStatus> status = co_await machines_.status(record.id);
    keep_memory = record.intent.step == Step::expire || (status && status->state == GuestStatus::State::paused);
    if (keep_memory) paused = {};
  }
  if (guest && paused) co_await guest->park(record.access.access_token);
  if (paused) paused = co_await machines_.pause(record.id, keep_memory);
  if (paused) co_return outcome::Done();
  std::optional<GuestStatus> exited = co_await find_exit(record.id);
  if (exited) co_return std::move(*exited);
  co_return paused.error();
}

Task<std::optional<GuestStatus>> Steps::find_exit(std::string sandbox_id) {
  Result<GuestStatus> status = co_await machines_.status(std::move(sandbox_id));
  if (!status || status->state != GuestStatus::State::exited) co_return std::nullopt;
  co_return std::move(*status);
}

Task<Result<GuestStatus>> Steps::inspect(const SandboxRecord& record) {
  Result<GuestStatus> status = co_await machines_.status(record.id);
  if (status || status.error().code != Code::unimplemented || record.state != State::running)
    co_return std::move(status);
  co_return co_await machines_.resume(record);
}

Result<std::shared_ptr<Guest>> Steps::guest_at(std::string_view address) const {
  TRY_LET(parsed, Address::parse(address));
  return std::make_shared<Guest>(std::move(parsed), guest_timeout_);
}

}  // namespace envd::bridge
