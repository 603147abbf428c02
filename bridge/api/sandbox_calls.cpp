#include "bridge/api/call.hpp"
#include "bridge/api/mounts.hpp"
#include "bridge/api/network.hpp"
#include "bridge/api/requests.hpp"
#include "bridge/api/views.hpp"

namespace envd::bridge {
namespace {

std::optional<std::int64_t> read_seconds(Call& call, std::string_view name) {
  std::optional<std::int64_t> seconds;
  call.body.read(name, seconds);
  check_seconds(call.body, name, seconds);
  return seconds;
}

// Applies the request and returns 204. The handler must have read the body's fields already.
Task<Result<Reply>> carry_out(Call& call, Request request) {
  CO_TRY(finish(call.body));
  CO_TRY(co_await call.services.fleet.apply(call.id, std::move(request)));
  co_return Reply(204);
}

Task<Result<Reply>> reply_after(Call& call, Request request) {
  CO_TRY_LET(change, co_await call.services.fleet.apply(call.id, std::move(request)));
  co_return json_reply(change.before == State::paused ? 201 : 200, to_connected(*change.sandbox, call));
}

}  // namespace

Task<Result<Reply>> put_sandbox(Call& call) {
  CO_TRY(check_sandbox_id(call.id));
  CO_TRY_LET(rules, co_await read_network_rules(call, call.body.object("network")));
  CO_TRY_LET(registration, read_registration(call.body));
  registration.request.network = std::move(rules);
  MountPlan plan;
  if (registration.mounts.folders || registration.mounts.volumes) {
    const Result<SandboxPtr> present = call.services.fleet.find(call.id, call.team.name);
    const Mounts before = present ? (*present)->record().access.mounts : Mounts();
    CO_TRY_LET(planned, co_await plan_mounts(call.services, call.team, registration.mounts, before));
    plan = std::move(planned);
    registration.request.mounts = plan.mounts;
  }
  CO_TRY_LET(change, co_await call.services.fleet.put(call.id, call.team.name, registration.request,
                                                      registration.ready_timeout));
  co_return json_reply(change.before == State::starting ? 201 : 200, to_connected(*change.sandbox, call));
}

Task<Result<Reply>> get_sandbox(Call& call) {
  const Result<SandboxPtr> sandbox = call.services.fleet.find(call.id);
  // E2B has a route GET /sandboxes/metrics, but "metrics" is also a valid id for a registered guest.
  if (!sandbox && call.id == "metrics") {
    co_return fail(Code::unimplemented, "this bridge does not support GET /sandboxes/metrics");
  }
  if (!sandbox) co_return sandbox.error();
  co_return json_reply(200, to_detail(**sandbox, call));
}

Task<Result<Reply>> kill_sandbox(Call& call) {
  const Request request = request::Kill();
  CO_TRY(co_await call.services.fleet.apply(call.id, request));
  co_return Reply(204);
}

Task<Result<Reply>> connect_sandbox(Call& call) {
  CO_TRY_LET(body, read_body<ConnectBody>(call));
  if (call.dialect == Dialect::cubesandbox && body.timeout.seconds == 0)
    co_return fail(Code::invalid_argument, "timeout cannot be 0 here");
  request::Connect request{optional_timeout(body.timeout, call.dialect), body.keep_memory.value_or(true)};
  const Result<SandboxPtr> sandbox = call.services.fleet.find(call.id);
  if (!sandbox || (*sandbox)->record().state != State::paused) request.keep_memory = true;
  CO_TRY(co_await check_memory_option(call, "memory", request.keep_memory));
  const Request connection = request;
  co_return co_await reply_after(call, connection);
}

Task<Result<Reply>> resume_sandbox(Call& call) {
  CO_TRY_LET(body, read_body<ResumeBody>(call));
  const request::Resume resume{optional_timeout(body.connect.timeout, call.dialect), body.auto_pause,
                               body.connect.keep_memory.value_or(true)};
  CO_TRY(co_await check_memory_option(call, "memory", resume.keep_memory));
  const Request request = resume;
  co_return co_await reply_after(call, request);
}

Task<Result<Reply>> pause_sandbox(Call& call) {
  CO_TRY_LET(body, read_body<PauseBody>(call));
  const request::Pause pause{body.memory.value_or(body.keep_memory.value_or(true))};
  const std::string_view field = body.memory ? "memory" : "keepMemory";
  CO_TRY(co_await check_memory_option(call, field, pause.keep_memory));
  const Result<SandboxPtr> sandbox = call.services.fleet.find(call.id);
  if (const auto guest = sandbox && body.only_if_healthy ? (*sandbox)->endpoint()->guest() : nullptr) {
    const Result<> health = co_await guest->probe();
    if (!health) co_return health.error().with_context("the guest is not healthy").with_status(503);
  }
  const Request request = pause;
  co_return co_await carry_out(call, request);
}

Task<Result<Reply>> set_timeout(Call& call) {
  TimeoutBody body;
  call.body.read(body);
  if (!body.seconds) call.body.reject("timeout", "is required");
  return carry_out(call, request::SetTimeout{to_timeout(body.seconds.value_or(0), call.dialect)});
}

Task<Result<Reply>> refresh_sandbox(Call& call) {
  const std::optional<std::int64_t> seconds = read_seconds(call, "duration");
  return carry_out(call, request::Extend{seconds ? to_timeout(*seconds, call.dialect) : Timeout()});
}

Task<Result<Reply>> set_paused_retention(Call& call) {
  return carry_out(call, request::Update{.paused_retention = read_seconds(call, "pausedRetentionSeconds").value_or(0)});
}

}  // namespace envd::bridge
