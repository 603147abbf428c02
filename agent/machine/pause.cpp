// What the control plane calls around a snapshot.
#include "agent/machine/handlers.hpp"
#include "agent/machine/machine.hpp"
#include "base/blocking.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "guest/collapse.hpp"

namespace envd::agent {
namespace {

constexpr std::int64_t default_cgroup_limit = 512;

// 0 if absent.
Result<std::int64_t> number_in(const http::Query& query, std::string_view name) {
  const auto number = parse_integer<std::int64_t>(query.find(name).value_or("0"));
  if (!number) return fail(Code::invalid_argument, "{} must be a whole number", name);
  return *number;
}

Result<guest::FreezeMode> mode_in(const http::Query& query) {
  const std::string_view mode = query.get("mode");
  if (mode.empty() || equals_ignoring_case(mode, "legacy")) return guest::FreezeMode::legacy;
  if (equals_ignoring_case(mode, "hierarchy")) return guest::FreezeMode::hierarchy;
  return fail(Code::invalid_argument, "mode must be legacy or hierarchy");
}

Task<Result<>> change(Call& call, Task<Result<>> (Machine::*action)()) {
  CO_TRY_LET(machine, machine_for(call.agent, call.exchange.request().path()));
  const Result<> outcome = co_await (machine->*action)();
  if (!outcome) co_return outcome.error().with_status(500);
  forbid_caching(call);
  call.exchange.respond(204);
  co_return {};
}

}  // namespace

Task<Result<>> freeze_workload(Call& call) {
  CO_TRY_LET(machine, machine_for(call.agent, "/freeze"));
  CO_TRY_LET(mode, mode_in(call.query));
  CO_TRY_LET(limit, number_in(call.query, "maxCgroups"));
  CO_TRY_LET(wait_ms, number_in(call.query, "maxWaitMs"));
  forbid_caching(call);

  const TimePoint began = Clock::now();
  if (limit <= 0) limit = default_cgroup_limit;
  CO_TRY_LET(outcome, co_await machine->freeze_workload(mode, limit));
  if (wait_ms <= 0) {
    call.exchange.respond(204);
    co_return {};
  }
  const TimePoint swept = Clock::now();
  const auto progress = co_await machine->until_frozen(outcome.requested, from_millis(wait_ms) - (swept - began));

  const guest::FreezePlan& plan = outcome.plan;
  std::string body;
  JsonWriter json(body);
  json.begin_object().member("mode", mode == guest::FreezeMode::legacy ? "legacy" : "hierarchy");
  json.member("truncated", plan.truncated).member("visited", plan.visited).member("allowlisted", plan.allowlisted);
  json.member("preFrozen", plan.already_frozen).member("requested", outcome.requested.size());
  json.member("frozen", progress.frozen).member("notFrozen", progress.running);
  json.member("failed", plan.targets.size() - outcome.requested.size() + progress.unreadable);
  json.member("unobservable", call.agent.commands.cgroups.root().empty() ? 2 : 0);  // commands and terminals
  json.member("sweepMs", to_millis(swept - began)).member("waitMs", to_millis(Clock::now() - swept)).end_object();
  call.exchange.respond_json(200, body);
  co_return {};
}

Task<Result<>> thaw_workload(Call& call) { return change(call, &Machine::thaw_workload); }
Task<Result<>> freeze_root(Call& call) { return change(call, &Machine::freeze_root); }
Task<Result<>> thaw_root(Call& call) { return change(call, &Machine::thaw_root); }

Task<Result<>> collapse(Call& call) {
  const TimePoint began = Clock::now();
  auto job = [] { return guest::collapse_heap(); };
  CO_TRY_LET(report, co_await blocking(job));
  std::string body;
  JsonWriter json(body);
  json.begin_object().member("regions", report.regions).member("chunks", report.chunks);
  json.member("collapsed", report.collapsed).member("alreadyHuge", report.already_huge);
  json.member("skipped", report.skipped).member("elapsedMs", to_millis(Clock::now() - began)).end_object();
  forbid_caching(call);
  call.exchange.respond_json(200, body);
  co_return {};
}

Task<Result<>> upgrade(Call&) {
  co_return fail(Code::unimplemented, "this agent hands over to none of E2B's; POST /upgrade/binary upgrades it");
}

}  // namespace envd::agent
