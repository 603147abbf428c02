#include "bridge/api/call.hpp"
#include "bridge/api/requests.hpp"
#include "bridge/api/views.hpp"
#include "bridge/guest.hpp"

namespace envd::bridge {
namespace {

SandboxPtr made_with_key(const Registry& registry, std::string_view key) {
  if (key.empty()) return nullptr;
  for (const auto& [id, sandbox] : registry.entries()) {
    if (sandbox->record().idempotency_key == key && sandbox->record().state != State::ending) return sandbox;
  }
  return nullptr;
}

// For these an empty value is a choice too, so only the body shows that they were left out.
void keep_unnamed(SandboxRecord& record, const SandboxRecord& old, const JsonObject& body) {
  if (!body.has("metadata")) record.metadata = old.metadata;
  if (!body.has("idleTimeout")) record.policy.idle_timeout = old.policy.idle_timeout;
  if (!body.has("allowPublicTraffic")) record.policy.public_traffic = old.policy.public_traffic;
}

Result<std::optional<Lifetime>> read_resumption(JsonObject& body) {
  const std::optional<Lifetime> lifetime = read_initial_lifetime(body);
  TRY(refuse_false(body, "memory", "a cold boot"));
  TRY(finish(body));
  return lifetime;
}

}  // namespace

Task<Result<Reply>> put_sandbox(Call& call) {
  CO_TRY_LET(registration, read_registration(call.id, call.body));
  if (const SandboxPtr known = call.services.registry.find(call.id)) {
    keep_unnamed(registration.record, known->record(), call.body);
  }
  CO_TRY_LET(is_new, co_await call.services.fleet.put(std::move(registration)));
  CO_TRY_LET(sandbox, call.services.fleet.find(call.id));
  co_return sandbox_reply(is_new ? 201 : 200, call, *sandbox);
}

Task<Result<Reply>> create_sandbox(Call& call) {
  Services& services = call.services;
  CO_TRY_LET(wish, read_creation(call.body, !call.seacloud_gateway.empty()));
  const Lifetime lifetime = read_initial_lifetime(call.body).value_or(default_lifetime);
  CO_TRY(finish(call.body));

  while (const SandboxPtr earlier = made_with_key(services.registry, call.idempotency_key)) {
    if (earlier->record().template_id != wish.template_id) {
      co_return fail(Code::already_exists, "this Idempotency-Key was used with another template");
    }
    const Result<Held> held = co_await services.fleet.hold(earlier->id());
    if (held) co_return sandbox_reply(201, call, *earlier);
  }
  wish.idempotency_key = call.idempotency_key;

  Task<Result<SandboxPtr>> creation = services.snapshots.find(wish.template_id)
                                          ? services.snapshots.restore(wish.template_id, wish, lifetime)
                                          : services.fleet.create(wish, lifetime, nullptr);
  CO_TRY_LET(sandbox, co_await creation);
  co_return sandbox_reply(201, call, *sandbox);
}

Task<Result<Reply>> get_sandbox(Call& call) {
  CO_TRY_LET(sandbox, call.services.fleet.find(call.id));
  Reply reply(200);
  JsonWriter json(reply.body);
  write_detail(json, *sandbox, call);
  co_return std::move(reply);
}

Task<Result<Reply>> kill_sandbox(Call& call) {
  CO_TRY_LET(held, co_await call.services.fleet.hold(call.id));
  CO_TRY(co_await call.services.fleet.kill(held));
  co_return Reply(204);
}

Task<Result<Reply>> connect_sandbox(Call& call) {
  Fleet& fleet = call.services.fleet;
  CO_TRY_LET(lifetime, read_resumption(call.body));
  CO_TRY_LET(held, co_await fleet.hold(call.id));
  if (held.record().state == State::paused) {
    CO_TRY(co_await fleet.resume(held, lifetime));
    co_return sandbox_reply(201, call, *held.sandbox);
  }
  CO_TRY(co_await fleet.extend(held, lifetime.value_or(default_lifetime)));
  co_return sandbox_reply(200, call, *held.sandbox);
}

Task<Result<Reply>> resume_sandbox(Call& call) {
  CO_TRY_LET(lifetime, read_resumption(call.body));
  CO_TRY_LET(held, co_await call.services.fleet.hold(call.id));
  CO_TRY(co_await call.services.fleet.resume(held, lifetime));
  co_return sandbox_reply(201, call, *held.sandbox);
}

Task<Result<Reply>> pause_sandbox(Call& call) {
  bool only_if_healthy = false;
  CO_TRY(refuse_false(call.body, "memory", "a cold boot"));
  CO_TRY(finish(call.body.read("requireHealthyGuest", only_if_healthy)));
  CO_TRY_LET(held, co_await call.services.fleet.hold(call.id));
  CO_TRY(Fleet::check_running(held));
  if (only_if_healthy) {
    const Result<> health = co_await held.sandbox->guest()->probe();
    if (!health) co_return health.error().with_context("the guest is not healthy").with_status(503);
  }
  CO_TRY(co_await call.services.fleet.pause(held));
  co_return Reply(204);
}

Task<Result<Reply>> set_timeout(Call& call) {
  const std::optional<Lifetime> lifetime = read_lifetime(call.body);
  if (!lifetime) call.body.reject("timeout", "is required");
  CO_TRY(finish(call.body));
  CO_TRY_LET(held, co_await call.services.fleet.hold(call.id));
  CO_TRY(Fleet::check_running(held));
  CO_TRY(co_await call.services.fleet.set_lifetime(held, *lifetime));
  co_return Reply(204);
}

Task<Result<Reply>> refresh_sandbox(Call& call) {
  Lifetime lifetime = default_lifetime;
  read_seconds(call.body, "duration", lifetime);
  CO_TRY(finish(call.body));
  CO_TRY_LET(held, co_await call.services.fleet.hold(call.id));
  CO_TRY(Fleet::check_running(held));
  CO_TRY(co_await call.services.fleet.extend(held, lifetime));
  co_return Reply(204);
}

Task<Result<Reply>> set_paused_retention(Call& call) {
  std::int64_t seconds = 0;
  read_seconds(call.body, "pausedRetentionSeconds", seconds);
  CO_TRY(finish(call.body));
  CO_TRY_LET(held, co_await call.services.fleet.hold(call.id));
  CO_TRY(co_await call.services.fleet.set_paused_retention(held, seconds));
  co_return Reply(204);
}

// The only network that the bridge can grant is one with no rules.
Task<Result<Reply>> update_network(Call& call) {
  CO_TRY(call.services.fleet.find(call.id));
  CO_TRY(refuse_false(call.body, "allow_internet_access", "network rules"));
  CO_TRY(refuse_false(call.body, "allowInternetAccess", "network rules"));
  CO_TRY(finish(call.body));
  co_return Reply(204);
}

}  // namespace envd::bridge
