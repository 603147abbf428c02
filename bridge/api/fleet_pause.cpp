// Pausing and resuming. On disk a sandbox is paused for as long as it might be: resuming a guest that runs is
// harmless, but nothing would ever resume one that is thought to be running.
#include "base/log.hpp"
#include "bridge/api/fleet.hpp"
#include "bridge/api/greeting.hpp"

namespace envd::bridge {

Task<Result<>> Fleet::pause(const Held& held) {
  CO_TRY(check_running(held));
  CO_TRY(check_launched(held));
  SandboxRecord record = held.record();
  record.state = State::paused;
  record.paused_at = Timestamp::now();
  CO_TRY(co_await store_.save(record));
  const Result<> paused = co_await launcher_.pause(record.id);
  if (!paused) {
    (void)co_await store_.save(held.record());
    co_return paused.error();
  }
  log::info("sandbox paused", {{"sandboxID", record.id}});
  held.sandbox->update(std::move(record));
  held.sandbox->replace_guest(nullptr);
  co_return {};
}

Task<Result<>> Fleet::resume(const Held& held, std::optional<Lifetime> lifetime) {
  SandboxRecord record = held.record();
  if (record.state != State::paused) co_return fail(Code::already_exists, "sandbox '{}' is already running", record.id);
  CO_TRY_LET(address, co_await launcher_.resume(record.id));
  if (!address.empty() && address != record.address) {
    // Kept even if the rest fails, since a second resume need not name it again.
    record.address = std::move(address);
    CO_TRY(co_await save_then_apply(held, record));
  }
  CO_TRY_LET(guest, guest_at(record.address));
  CO_TRY(co_await greet(*guest, record, "", limits_.ready_timeout));
  record.state = State::running;
  record.paused_at.reset();
  record.end_at = end_after(lifetime.value_or(record.end_at ? default_lifetime : never));
  CO_TRY(co_await save_then_apply(held, record));
  held.sandbox->replace_guest(std::move(guest));
  log::info("sandbox resumed", {{"sandboxID", record.id}});
  co_return {};
}

Task<Result<>> Fleet::resume_if_paused(std::string id) {
  CO_TRY_LET(held, co_await hold(std::move(id)));
  if (held.record().state == State::running) co_return {};
  co_return co_await resume(held, std::nullopt);
}

Task<Result<>> Fleet::wake(std::string id) { return operations_.start(resume_if_paused(std::move(id))); }

Task<Result<>> Fleet::after_snapshot(const Held& held) {
  // Firecracker resets the guest's end of every vsock connection and leaves ours open, to wait for ever.
  CO_TRY_LET(address, Address::parse(held.record().address));
  if (address.kind == Address::Kind::hvsock || address.kind == Address::Kind::vsock) {
    held.sandbox->replace_guest(std::make_shared<Guest>(address, limits_.guest_timeout));
  }
  CO_TRY(co_await greet(*held.sandbox->guest(), held.record(), "", limits_.ready_timeout));
  co_return {};
}

}  // namespace envd::bridge
