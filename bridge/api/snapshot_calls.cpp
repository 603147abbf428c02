#include "bridge/api/call.hpp"
#include "bridge/api/network.hpp"
#include "bridge/api/requests.hpp"
#include "bridge/api/views.hpp"

namespace envd::bridge {
namespace {

using Forks = std::vector<Result<SandboxPtr>>;

Task<Result<Forks>> fork_once(Call& call, ForkRequest request) {
  const Result<SandboxPtr> source = call.services.fleet.find(call.id);
  const std::string team = source ? (*source)->record().team : call.team.name;  // the copies' owner
  CO_TRY_LET(claim, co_await call.services.keys.claim(team, request.idempotency));
  if (claim.earlier.empty()) co_return co_await call.services.snapshots.fork(call.id, std::move(request));
  Forks forks(claim.earlier.begin(), claim.earlier.end());
  forks.resize(request.count, fail(Code::not_found, "this copy has ended, or never started"));
  co_return std::move(forks);
}

}  // namespace

Task<Result<Reply>> create_snapshot(Call& call) {
  CO_TRY_LET(request, read_body<SnapshotBody>(call));
  CO_TRY(co_await check_memory_option(call, "memory", request.keep_memory));
  CO_TRY_LET(snapshot, co_await call.services.snapshots.take(call.id, request.name, request.keep_memory));
  co_return json_reply(201, to_snapshot_view(snapshot));
}

Task<Result<Reply>> fork_sandbox(Call& call) {
  CO_TRY_LET(body, read_body<ForkBody>(call));
  const ForkRequest request{static_cast<std::size_t>(body.count), initial_timeout(body.timeout, call.dialect),
                            identify(call.idempotency_key, call.id, call.body)};
  CO_TRY_LET(forks, co_await fork_once(call, request));

  std::vector<ForkOutcome> outcomes;
  outcomes.reserve(forks.size());
  for (const Result<SandboxPtr>& forked : forks) {
    ForkOutcome& outcome = outcomes.emplace_back();
    if (forked) outcome.sandbox = to_connected(**forked, call);
    if (!forked) outcome.error = {status_of(forked.error()), forked.error().message};
  }
  co_return json_reply(201, outcomes);
}

Task<Result<Reply>> roll_back_sandbox(Call& call) {
  std::string snapshot_id;
  CO_TRY(finish(call.body.require("snapshotID", snapshot_id)));
  CO_TRY_LET(sandbox, call.services.fleet.find(call.id));
  CO_TRY_LET(origin_id, call.services.snapshots.id_of(snapshot_id, call.team.name));
  std::optional<NetworkRules> rules;
  // Only another sandbox's snapshot restricts the rules: this sandbox's current rules were set for its own data.
  if (const SnapshotRecord* origin = call.services.snapshots.find(origin_id); origin && origin->sandbox_id != call.id) {
    CO_TRY_LET(inherited, inherit_rules(origin->network, sandbox->record().access.network));
    rules = std::move(inherited);
  }
  CO_TRY(co_await call.services.snapshots.roll_back(call.id, origin_id, rules));
  const RolledBack answer{call.id, snapshot_id};
  co_return json_reply(200, answer);
}

}  // namespace envd::bridge
