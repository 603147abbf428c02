// How sandboxes come to be: registered, launched, or restored.
#include "base/log.hpp"
#include "base/secret.hpp"
#include "bridge/api/fleet.hpp"
#include "bridge/api/greeting.hpp"
#include "bridge/metrics.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t id_length = 20;

std::string new_token() { return to_hex(random_bytes(32)); }

// Fills in from `defaults` what `settings` does not say.
void inherit(GuestSettings& settings, const GuestSettings& defaults) {
  if (settings.default_user.empty()) settings.default_user = defaults.default_user;
  if (settings.default_workdir.empty()) settings.default_workdir = defaults.default_workdir;
  if (!defaults.env_vars) return;
  if (!settings.env_vars) settings.env_vars.emplace();
  settings.env_vars->insert(defaults.env_vars->begin(), defaults.env_vars->end());
}

// What a second registration left empty, or cannot say.
void carry_over(SandboxRecord& record, const SandboxRecord& old) {
  if (record.template_id.empty()) record.template_id = old.template_id;
  GuestSettings settings = old.settings;
  if (record.settings.env_vars) settings.env_vars.reset();
  inherit(record.settings, settings);
  Policy policy = old.policy;
  policy.public_traffic = record.policy.public_traffic;
  policy.idle_timeout = record.policy.idle_timeout;
  record.policy = std::move(policy);
  record.launched = old.launched;
  record.idempotency_key = old.idempotency_key;
  record.size = old.size;
  record.end_at = old.end_at;
}

Result<> check_granted(std::string_view field, std::int64_t wanted, std::int64_t granted) {
  if (wanted == 0 || wanted == granted) return {};
  return fail(Code::unimplemented, "{} is {}, but the launcher gives this template {}", field, wanted, granted);
}

}  // namespace

Task<Result<bool>> Fleet::put(Registration registration) {
  while (true) {
    SandboxPtr sandbox = registry_.entry(registration.record.id);
    if (!sandbox) {
      CO_TRY_LET(reserved, reserve(registration.record));
      sandbox = std::move(reserved);
    }
    Mutex::Lock lock = co_await sandbox->lifecycle.lock();
    const Held held(sandbox, std::move(lock));
    if (!is_current(sandbox)) continue;

    const State state = held.record().state;
    if (state == State::paused || state == State::ending) {
      co_return fail(Code::already_exists, "sandbox '{}' is {}", sandbox->id(), name_of(state));
    }
    Result<> outcome = co_await apply_registration(held, std::move(registration));
    if (!outcome && state == State::starting) {
      (void)co_await store_.erase(held.record());
      forget(*sandbox);
    }
    CO_TRY(outcome);
    log::info("sandbox registered", {{"sandboxID", sandbox->id()}, {"address", held.record().address}});
    co_return state == State::starting;
  }
}

void Fleet::keep_unconfirmed_token(const SandboxRecord& record) {
  unconfirmed_tokens_[{record.id, record.address}] = record.access_token;
  if (unconfirmed_tokens_.size() > limits_.sandboxes) unconfirmed_tokens_.erase(unconfirmed_tokens_.begin());
}

// Once an agent has taken a token it obeys no other, so a second attempt must offer the same, even after a crash.
Task<Result<>> Fleet::choose_first_token(SandboxRecord& record) {
  const auto earlier = unconfirmed_tokens_.find({record.id, record.address});
  record.access_token = earlier == unconfirmed_tokens_.end() ? new_token() : earlier->second;
  record.state = State::starting;
  keep_unconfirmed_token(record);
  return store_.save(record);
}

Task<Result<>> Fleet::apply_registration(const Held& held, Registration registration) {
  SandboxRecord& record = registration.record;
  const SandboxRecord& old = held.record();
  const bool known = old.state == State::running;
  record.traffic_token = known ? old.traffic_token : new_token();
  record.started_at = known ? old.started_at : Timestamp::now();
  if (!known && record.access_token.empty()) CO_TRY(co_await choose_first_token(record));
  if (known) {
    if (record.access_token.empty()) record.access_token = old.access_token;
    if (registration.previous_token.empty()) registration.previous_token = old.access_token;
    carry_over(record, old);
  }

  const bool same_guest = known && record.address == old.address && !registration.reset_connections;
  CO_TRY_LET(guest, same_guest ? Result<std::shared_ptr<Guest>>(held.sandbox->guest()) : guest_at(record.address));
  CO_TRY_LET(version, co_await greet(*guest, record, registration.previous_token, registration.ready_timeout));
  record.envd_version = std::move(version);
  record.state = State::running;
  if (registration.lifetime != 0) record.end_at = end_after(registration.lifetime);

  Result<> saved = co_await store_.save(record);
  // The agent has taken the new token whether or not that worked.
  if (saved || known) {
    unconfirmed_tokens_.erase({record.id, record.address});
    if (!same_guest) held.sandbox->replace_guest(std::move(guest));
    held.sandbox->update(std::move(record));
  }
  co_return std::move(saved);
}

Task<Result<SandboxPtr>> Fleet::create(SandboxRecord wish, Lifetime lifetime, const SnapshotRecord* origin) {
  CO_TRY(launcher_.check_present());
  wish.id = random_id(id_length);
  wish.launched = true;
  wish.access_token = new_token();
  wish.traffic_token = new_token();
  wish.started_at = Timestamp::now();
  if (origin) inherit(wish.settings, origin->settings);

  CO_TRY_LET(sandbox, reserve(std::move(wish)));
  Mutex::Lock lock = co_await sandbox->lifecycle.lock();
  const Held held(sandbox, std::move(lock));
  const Result<> booted = co_await boot(held, lifetime, origin);
  if (booted) co_return sandbox;
  (void)co_await kill(held);
  co_return booted.error();
}

Task<Result<>> Fleet::roll_back(const Held& held, const SnapshotRecord& snapshot) {
  CO_TRY(check_launched(held));
  CO_TRY(check_running(held));
  SandboxRecord record = held.record();
  record.state = State::starting;
  record.settings = snapshot.settings;
  record.size = {};
  CO_TRY(co_await save_then_apply(held, std::move(record)));
  held.sandbox->replace_guest(nullptr);

  Result<> outcome = co_await launcher_.kill(held.record().id);
  if (outcome) outcome = co_await boot(held, std::nullopt, &snapshot);
  if (!outcome) (void)co_await kill(held);
  co_return std::move(outcome);
}

// With no lifetime, the record's deadline stands.
Task<Result<>> Fleet::boot(const Held& held, std::optional<Lifetime> lifetime, const SnapshotRecord* origin) {
  const TimePoint start = Clock::now();
  const std::string snapshot_id = origin ? origin->id : "";
  const std::string previous_token = origin ? origin->access_token : "";
  SandboxRecord record = held.record();
  CO_TRY(co_await store_.save(record));
  CO_TRY_LET(launched, co_await launcher_.create(record, snapshot_id));
  CO_TRY(check_granted("cpuCount", record.size.cpu_count, launched.size.cpu_count));
  CO_TRY(check_granted("memoryMB", record.size.memory_mb, launched.size.memory_mb));
  record.address = launched.address;
  record.size = launched.size;
  inherit(record.settings, launched.settings);

  CO_TRY_LET(guest, guest_at(record.address));
  CO_TRY_LET(version, co_await greet(*guest, record, previous_token, limits_.ready_timeout));
  record.envd_version = std::move(version);
  record.state = State::running;
  if (lifetime) record.end_at = end_after(*lifetime);
  CO_TRY(co_await save_then_apply(held, record));
  held.sandbox->replace_guest(std::move(guest));

  const Duration took = Clock::now() - start;
  metrics().launch_time.observe(took);
  log::info("sandbox created", {{"sandboxID", record.id}, {"templateID", record.template_id}, {"ms", to_millis(took)}});
  co_return {};
}

}  // namespace envd::bridge
