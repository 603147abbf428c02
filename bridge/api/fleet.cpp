// Finding sandboxes, and their deadlines and ends.
#include "bridge/api/fleet.hpp"

#include <vector>

#include "base/log.hpp"
#include "base/loop.hpp"
#include "base/runtime.hpp"
#include "base/utf8.hpp"
#include "bridge/guest.hpp"
#include "bridge/metrics.hpp"

namespace envd::bridge {
namespace {

constexpr Duration between_kills = 5s;
constexpr int guest_timeouts_between_probes = 3;

Error not_found(std::string_view id) {
  return fail(Code::not_found, "sandbox '{}' was not found", printable(id.substr(0, 80)));
}

}  // namespace

std::optional<Timestamp> Fleet::end_after(Lifetime lifetime) {
  if (lifetime < 0) return std::nullopt;
  const Timestamp now = Timestamp::now();
  return Timestamp{now.seconds + lifetime, now.nanos / 1000 * 1000};
}

Result<std::shared_ptr<Guest>> Fleet::guest_at(std::string_view address) const {
  TRY_LET(parsed, Address::parse(address));
  return std::make_shared<Guest>(std::move(parsed), limits_.guest_timeout);
}

Result<> Fleet::recover() {
  TRY_LET(records, store_.load_sandboxes());
  for (SandboxRecord& record : records) {
    if (record.state == State::starting && !record.launched) keep_unconfirmed_token(record);
    if (record.state == State::starting) record.state = State::ending;
    const SandboxPtr sandbox = registry_.add(std::move(record));
    if (sandbox->record().state == State::running) {
      TRY_LET(guest, guest_at(sandbox->record().address));
      sandbox->replace_guest(std::move(guest));
    }
    if (!sandbox->visible()) (void)operations_.start(expire(sandbox));
    timers_.spawn(watch(sandbox));
  }
  if (store_.is_durable()) log::info("recovered", {{"sandboxes", records.size()}});
  return {};
}

Task<> Fleet::close() {
  timers_.cancel();
  co_await operations_.until_idle();
  if (store_.is_durable()) co_return;
  discarding_ = true;
  const Registry::Entries all = registry_.entries();
  for (const auto& [id, sandbox] : all) (void)operations_.start(expire(sandbox));
  co_await operations_.until_idle();
}

Result<SandboxPtr> Fleet::find(std::string_view id) const {
  if (SandboxPtr sandbox = registry_.find(id)) return sandbox;
  return not_found(id);
}

Task<Result<Held>> Fleet::hold(std::string id) {
  const SandboxPtr sandbox = registry_.entry(id);
  if (!sandbox || sandbox->record().state == State::ending) co_return not_found(id);
  Mutex::Lock lock = co_await sandbox->lifecycle.lock();
  if (!is_current(sandbox) || !sandbox->visible()) co_return not_found(id);
  co_return Held(sandbox, std::move(lock));
}

Result<> Fleet::check_running(const Held& held) {
  if (held.record().state == State::running) return {};
  return fail(Code::failed_precondition, "sandbox '{}' is paused", held.record().id).with_status(409);
}

Result<> Fleet::check_launched(const Held& held) {
  if (held.record().launched) return {};
  return fail(Code::unimplemented, "sandbox '{}' was registered, not made by a launcher, so only its owner can do that",
              held.record().id);
}

Result<SandboxPtr> Fleet::reserve(SandboxRecord record) {
  if (registry_.entries().size() >= limits_.sandboxes) {
    return fail(Code::resource_exhausted, "this bridge has its {} sandboxes (--max-sandboxes)", limits_.sandboxes);
  }
  record.state = State::starting;
  SandboxPtr sandbox = registry_.add(std::move(record));
  timers_.spawn(watch(sandbox));
  return sandbox;
}

void Fleet::forget(Sandbox& sandbox) {
  registry_.remove(sandbox);
  sandbox.updated.notify();
  release_memory_soon();
}

Task<Result<>> Fleet::kill(const Held& held) {
  SandboxRecord record = held.record();
  record.state = State::ending;
  // In this order, so that a client whose stream is cut finds the sandbox gone when it asks why.
  held.sandbox->update(record);
  held.sandbox->replace_guest(nullptr);
  if (record.launched) {
    (void)co_await store_.save(record);  // a full disk must not keep a guest alive
    CO_TRY(co_await launcher_.kill(record.id));
  }
  CO_TRY(co_await store_.erase(record));
  forget(*held.sandbox);
  log::info("sandbox ended", {{"sandboxID", record.id}});
  co_return {};
}

Task<Result<>> Fleet::save_then_apply(const Held& held, SandboxRecord record) {
  CO_TRY(co_await store_.save(record));
  held.sandbox->update(std::move(record));
  co_return {};
}

Task<Result<>> Fleet::set_lifetime(const Held& held, Lifetime lifetime) {
  SandboxRecord record = held.record();
  record.end_at = end_after(lifetime);
  co_return co_await save_then_apply(held, std::move(record));
}

Task<Result<>> Fleet::extend(const Held& held, Lifetime lifetime) {
  const std::optional<Timestamp> current = held.record().end_at;
  const std::optional<Timestamp> wanted = end_after(lifetime);
  if (current && (!wanted || *wanted > *current)) co_return co_await set_lifetime(held, lifetime);
  held.sandbox->update(held.record());
  co_return {};
}

Task<Result<>> Fleet::set_paused_retention(const Held& held, std::int64_t seconds) {
  SandboxRecord record = held.record();
  record.policy.paused_retention = seconds;
  return save_then_apply(held, std::move(record));
}

Task<> Fleet::watch(SandboxPtr sandbox) {
  TimePoint next_probe = Clock::now() + guest_timeouts_between_probes * limits_.guest_timeout;
  while (is_current(sandbox)) {
    const bool ending = sandbox->record().state == State::ending;
    const TimePoint due = ending ? Clock::now() + between_kills : sandbox->deadline();
    const bool silent = co_await unless(first_of(sandbox->updated.next(), sleep_until(due)),
                                        until_guest_is_silent(sandbox, next_probe));
    if (silent) {
      (void)co_await operations_.start(end_if_crashed(sandbox->id()));
    } else if (Clock::now() >= due) {
      (void)co_await operations_.start(expire(sandbox));
    }
  }
}

// A registered guest is its owner's to watch.
Task<> Fleet::until_guest_is_silent(SandboxPtr sandbox, TimePoint& next_probe) const {
  if (!sandbox->record().launched || sandbox->record().state != State::running) co_await forever();
  while (true) {
    co_await sleep_until(next_probe);
    const std::shared_ptr<Guest> guest = sandbox->guest();
    Result<> health;
    if (guest) health = co_await guest->probe();
    next_probe = Clock::now() + guest_timeouts_between_probes * limits_.guest_timeout;
    if (!health) co_return;
  }
}

// Silence proves nothing: the guest may be busy, or its agent restarting. Only the launcher knows that it is gone.
Task<Result<>> Fleet::end_if_crashed(std::string id) {
  const Mutex::Lock turn = co_await crash_checks_.lock();
  CO_TRY_LET(held, co_await hold(id));
  CO_TRY(check_running(held));
  const Result<std::string> resumed = co_await launcher_.resume(id);
  if (resumed || resumed.error().status != 404) co_return {};
  log::warn("guest is gone", {{"sandboxID", id}, {"error", resumed.error().message}});
  co_return co_await kill(held);
}

Task<Result<>> Fleet::expire(SandboxPtr sandbox) {
  Mutex::Lock lock = co_await sandbox->lifecycle.lock();
  const Held held(sandbox, std::move(lock));
  if (!is_current(sandbox)) co_return {};
  if (sandbox->record().state != State::ending && !discarding_) {
    if (sandbox->deadline() > Clock::now()) co_return {};
    ++metrics().expirations;
    log::info("sandbox timed out", {{"sandboxID", sandbox->id()}});
    if (sandbox->record().policy.auto_pause && sandbox->record().state == State::running) {
      const Result<> paused = co_await pause(held);
      if (paused) co_return {};
    }
  }
  co_return co_await kill(held);
}

}  // namespace envd::bridge
