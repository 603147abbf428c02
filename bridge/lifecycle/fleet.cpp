// Creating, registering, recovering and finding sandboxes.
#include "bridge/lifecycle/fleet.hpp"

#include "base/log.hpp"
#include "base/runtime.hpp"
#include "base/secret.hpp"
#include "base/utf8.hpp"
#include "bridge/metrics/metrics.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t id_length = 20;
// After a host reboot all guests are unresponsive at once, and each inspection spawns a launcher.
constexpr std::size_t inspections_at_once = 8;
constexpr Duration slow_inspection = 1s;
constexpr Duration health_check_stagger = 1ms;

std::string new_token() { return to_hex(random_bytes(32)); }

void note_creation(const SandboxRecord& record, Duration took) {
  metrics().launch_time.observe(took);
  log::info("sandbox created", {{"sandboxID", record.id}, {"templateID", record.template_id}, {"ms", to_millis(took)}});
}

Error not_found(std::string_view id) { return fail(Code::not_found, "sandbox '{}' was not found", excerpt(id)); }

}  // namespace

Fleet::Fleet(FleetParts parts, FleetOptions options)
    : parts_(parts),
      options_(std::move(options)),
      steps_(parts.machines, parts.agents, parts.store, options_.guest_timeout),
      inspections_(inspections_at_once, slow_inspection) {}

Result<> Fleet::recover() {
  parts_.events.recover();
  TRY_LET(records, parts_.store.load_sandboxes());
  std::vector<EndpointPtr> endpoints;
  for (const SandboxRecord& record : records) {
    if (record.state == State::starting && !record.launched) {
      keep_unconfirmed_token(record.id, record.address, record.access.access_token);
    }
    const auto sandbox = std::make_shared<Sandbox>(record);
    sandboxes_[record.id] = sandbox;
    endpoints.push_back(sandbox->endpoint());
    recount(*sandbox);
    publish(sandbox, true);
    // Stagger the health checks, or all guests would be probed at the same instant in every round.
    timers_.spawn(watch(sandbox, Clock::now() - static_cast<std::int64_t>(sandboxes_.size()) * health_check_stagger %
                                                    options_.guest_timeout));
    if (sandbox->needs_recovery()) (void)parts_.operations.start(recover_or_expire(sandbox));
  }
  parts_.commands.follow_in_turn(std::move(endpoints));
  release_memory_soon();
  if (parts_.store.is_durable()) log::info("recovered", {{"sandboxes", records.size()}});
  return {};
}

Task<> Fleet::close() {
  timers_.cancel();
  co_await parts_.operations.until_idle();
  if (parts_.store.is_durable()) co_return;
  for (const auto& [id, sandbox] : Sandboxes(sandboxes_)) {
    if (sandbox->record().visible()) {
      (void)parts_.operations.start(apply(id, request::Kill()));
    } else {
      (void)parts_.operations.start(recover_or_expire(sandbox));
    }
  }
  co_await parts_.operations.until_idle();
}

bool Fleet::is_current(const SandboxPtr& sandbox) const {
  const auto found = sandboxes_.find(sandbox->id());
  return found != sandboxes_.end() && found->second == sandbox;
}

Result<SandboxPtr> Fleet::find(std::string_view id, std::string_view team) const {
  const auto found = sandboxes_.find(id);
  if (found == sandboxes_.end() || !found->second->record().visible() || !may_see(team, found->second->record().team))
    return not_found(id);
  return found->second;
}

Task<Result<Held>> Fleet::hold(std::string id) {
  const auto found = sandboxes_.find(id);
  if (found == sandboxes_.end() || found->second->record().state == State::ending) co_return not_found(id);
  const SandboxPtr sandbox = found->second;
  Mutex::Lock lock = co_await sandbox->turn.lock();
  if (!is_current(sandbox) || !sandbox->record().visible()) co_return not_found(id);
  co_return Held(sandbox, std::move(lock));
}

Task<Result<Change>> Fleet::apply(std::string id, Request request) {
  CO_TRY_LET(held, co_await hold(std::move(id)));
  if (std::holds_alternative<request::Pause>(request)) co_await settle(held);
  const Change change{held.sandbox, held.record().state};
  CO_TRY(co_await run(held, request));
  co_return change;
}

SandboxPtr Fleet::add(SandboxRecord record, Admission::Reservation reservation) {
  record.access.traffic_token = new_token();
  record.started_at = Timestamp::now();
  auto sandbox = std::make_shared<Sandbox>(std::move(record));
  sandboxes_[sandbox->id()] = sandbox;
  sandbox->reservation = std::move(reservation);
  timers_.spawn(watch(sandbox, Clock::now()));
  return sandbox;
}

Task<Result<SandboxPtr>> Fleet::create(SandboxRecord record, request::Create request) {
  CO_TRY(parts_.machines.check_present());
  const TimePoint start = Clock::now();
  Admission& admission = parts_.admission;
  if (!record.pooled) CO_TRY(admission.check_takes_creates());
  CO_TRY(admission.check_free_space());
  CO_TRY_LET(reservation, co_await admission.admit(record.team, resources_of_sandbox(request.expected_size)));
  record.id = options_.id_prefix + random_id(id_length);
  record.access.access_token = new_token();
  const SandboxPtr sandbox = add(std::move(record), std::move(reservation));
  const Request creation = std::move(request);
  CO_TRY(co_await run_in_turn(sandbox, creation));
  if (!sandbox->record().pooled) note_creation(sandbox->record(), Clock::now() - start);
  co_return sandbox;
}

Task<Result<>> Fleet::run_in_turn(SandboxPtr sandbox, Request request) {
  Mutex::Lock lock = co_await sandbox->turn.lock();
  const Held held(sandbox, std::move(lock));
  if (!is_current(sandbox)) co_return not_found(sandbox->id());
  std::optional<Throttle::Slot> launching;
  if (std::holds_alternative<request::Create>(request) && !held.record().pooled) {
    Result<Throttle::Slot> slot = co_await parts_.admission.wait_to_launch();
    if (!slot) forget(*sandbox);
    CO_TRY(slot);
    launching.emplace(std::move(*slot));
  }
  // A pooled guest has booted already, so its agent gets the shorter timeout.
  const bool is_claim = std::holds_alternative<request::Claim>(request);
  co_return co_await run(held, request, is_claim ? options_.guest_timeout : options_.ready_timeout);
}

Task<Result<SandboxPtr>> Fleet::claim(SandboxPtr pooled, request::Claim request, Admission::Reservation reservation) {
  const TimePoint start = Clock::now();
  pooled->reservation = std::move(reservation);
  // Check that the guest is alive, since a claim that changes no setting makes no call to the agent.
  CO_TRY_LET(guest, steps_.guest_at(pooled->record().address));
  CO_TRY(co_await parts_.agents.check_listening(*guest));
  const Request claiming = std::move(request);
  CO_TRY(co_await run_in_turn(pooled, claiming));
  note_creation(pooled->record(), Clock::now() - start);
  co_return pooled;
}

Task<Result<>> Fleet::discard(SandboxPtr pooled) { return run_in_turn(std::move(pooled), request::Kill()); }

Task<Result<>> Fleet::probe(const Sandbox& pooled) {
  CO_TRY_LET(guest, steps_.guest_at(pooled.record().address));
  co_return co_await parts_.agents.probe(*guest);
}

Task<Result<Change>> Fleet::put(std::string id, std::string team, request::Register request, Duration ready_timeout) {
  while (true) {
    if (!sandboxes_.contains(id)) {
      CO_TRY(parts_.admission.check_takes_creates());
      const Resources one{.sandboxes = 1};
      CO_TRY_LET(reservation, co_await parts_.admission.admit(team, one));
      if (!sandboxes_.contains(id)) add({.id = id, .team = team}, std::move(reservation));
    }
    const SandboxPtr sandbox = sandboxes_.at(id);
    if (!may_see(team, sandbox->record().team)) co_return not_found(id);
    Mutex::Lock lock = co_await sandbox->turn.lock();
    const Held held(sandbox, std::move(lock));
    if (is_current(sandbox) && held.record().intent.step != Step::none) co_await settle(held);
    if (!is_current(sandbox)) continue;

    const Change change{sandbox, held.record().state};
    if (change.before == State::starting && request.access_token.empty()) {
      request.access_token = first_token(id, request.address);
    }
    const Request registration = request;
    CO_TRY(co_await run(held, registration, ready_timeout));
    unconfirmed_tokens_.erase({id, request.address});
    log::info("sandbox registered", {{"sandboxID", id}, {"address", request.address}});
    co_return change;
  }
}

// Once an agent has accepted a token it rejects all others, so a retry must offer the same one, even after a crash.
std::string Fleet::first_token(const std::string& id, const std::string& address) {
  const auto earlier = unconfirmed_tokens_.find({id, address});
  std::string token = earlier == unconfirmed_tokens_.end() ? new_token() : earlier->second;
  keep_unconfirmed_token(id, address, token);
  return token;
}

void Fleet::keep_unconfirmed_token(const std::string& id, const std::string& address, const std::string& token) {
  unconfirmed_tokens_[{id, address}] = token;
  if (unconfirmed_tokens_.size() > parts_.admission.limits().sandboxes)
    unconfirmed_tokens_.erase(unconfirmed_tokens_.begin());
}

}  // namespace envd::bridge
