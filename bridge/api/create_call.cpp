// POST /sandboxes, on the node that is to run the sandbox.
#include "bridge/api/mounts.hpp"
#include "bridge/api/network.hpp"
#include "bridge/api/requests.hpp"
#include "bridge/api/views.hpp"

namespace envd::bridge {
namespace {

// Asking the launcher spawns a process, so that is done only if a limit needs the size. Returns zeros if it is unknown.
Task<MachineSize> size_of_template(Call& call, std::string template_id) {
  const Services& services = call.services;
  if (const SnapshotRecord* origin = services.snapshots.find(template_id, call.team.name)) co_return origin->size;
  if (const BuildRecord* build = services.catalog.find_build(template_id, call.team.name)) co_return build->size;
  const Resources& limits = call.team.limits;
  if (limits.memory_mb == unlimited && limits.disk_mb == unlimited && services.admission.limits().memory == 0)
    co_return {};
  const auto templates = co_await services.machines.templates();
  const TemplateInfo* info = templates ? named(*templates, template_id) : nullptr;
  co_return info ? info->size : MachineSize();
}

// Warm pools resolve template names as the operator. A team whose own template has the same name bypasses the pool.
Task<Result<SandboxPtr>> start(Services& services, const SnapshotRecord* origin, SandboxRecord record,
                               request::Create request) {
  if (origin) return services.snapshots.restore(origin->id, std::move(record), std::move(request));
  const Catalog& catalog = services.catalog;
  if (catalog.find_build(record.template_id, record.team) != catalog.find_build(record.template_id, operator_team))
    return services.fleet.create(std::move(record), std::move(request));
  return services.pools.create(std::move(record), std::move(request));
}

}  // namespace

Task<Result<Reply>> create_sandbox(Call& call) {
  Services& services = call.services;
  CO_TRY_LET(creation, read_creation(call.body, call.dialect));
  SandboxRecord& record = creation.record;
  CO_TRY_LET(rules, co_await read_network_rules(call, call.body.object("network")));
  request::Create request{.timeout = creation.timeout, .network = std::move(rules)};
  CO_TRY(finish(call.body));
  CO_TRY(co_await check_memory_option(call, "autoPauseMemory", record.policy.auto_pause_memory));

  // A sandbox that the operator creates from a team's snapshot belongs to that team, as a fork does.
  const SnapshotRecord* origin = services.snapshots.find(record.template_id, call.team.name);
  const std::string team = record.team = origin ? origin->team : call.team.name;
  record.idempotency = identify(call.idempotency_key, "", call.body);
  CO_TRY_LET(claim, co_await services.keys.claim(team, record.idempotency));
  if (!claim.earlier.empty()) {
    // Records from release 1.0.0 have no request hash, so only the template can be compared.
    if (claim.earlier[0]->record().template_id == record.template_id)
      co_return json_reply(201, to_connected(*claim.earlier[0], call));
    co_return fail(Code::already_exists, "this Idempotency-Key was used with another template");
  }

  request.expected_size = co_await size_of_template(call, record.template_id);
  if (record.size.memory_mb > 0) request.expected_size.memory_mb = record.size.memory_mb;
  origin = services.snapshots.find(record.template_id, team);
  const Mounts inherited_mounts = origin ? origin->mounts : Mounts();
  CO_TRY_LET(plan, co_await plan_mounts(services, call.team, creation.mounts, inherited_mounts));
  record.access.mounts = plan.mounts;

  origin = services.snapshots.find(record.template_id, team);  // it may have been deleted meanwhile
  const BuildRecord* build = services.catalog.find_build(record.template_id, team);
  if (origin || (build && build->network.need_enforcing)) {
    const NetworkRules& own = origin ? origin->network : build->network;
    CO_TRY_LET(inherited, inherit_rules(own, request.network.value_or(own)));
    request.network = std::move(inherited);
  }
  CO_TRY_LET(sandbox, co_await start(services, origin, record, request));
  services.catalog.count_spawn(record.template_id, team);
  co_return json_reply(201, to_connected(*sandbox, call));
}

}  // namespace envd::bridge
