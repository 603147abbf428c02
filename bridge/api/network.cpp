#include "bridge/api/network.hpp"

#include <algorithm>

#include "bridge/api/requests.hpp"

namespace envd::bridge {
namespace {

// Whether the request clears the rules, with an empty object or a null field.
bool clears_rules(const JsonObject& body, const JsonObject& network) {
  const std::vector<std::string> keys = network.keys();
  if (keys.empty()) return body.has("network") || body.keys().empty();
  return std::ranges::find_first_of(keys, egress::policy_fields) != keys.end();
}

// Fails unless the sandbox is running and network rules can be enforced on it.
Task<Result<>> check_sandbox(Call& call, const Sandbox& sandbox) {
  const SandboxRecord& record = sandbox.record();
  const std::shared_ptr<Guest> guest = sandbox.endpoint()->guest();
  if (!guest) co_return fail(Code::failed_precondition, "sandbox '{}' is not running", record.id);
  const auto readiness = co_await set_up_egress(*guest, record.access.access_token, call.services.egress->trust());
  const Result<> enforceable = check_enforceable(readiness, record.network_isolated);
  if (!enforceable && enforceable.error().code != Code::unimplemented) co_return enforceable.error().with_status(502);
  co_return enforceable;
}

}  // namespace

Task<Result<std::optional<NetworkRules>>> read_network_rules(Call& call, JsonObject network) {
  std::optional<bool> internet_access;
  std::string asking;
  for (JsonObject* place : {&call.body, &network}) {
    InternetAccess given;
    place->read(given);
    if (given.snake_case == false) asking = place->path_of("allow_internet_access");
    if (given.camel_case == false) asking = place->path_of("allowInternetAccess");
    if (given.snake_case || given.camel_case) internet_access = asking.empty();
  }
  egress::Policy policy = egress::read_policy(network, internet_access);
  if (const std::string_view rule = egress::first_rule(policy); !rule.empty()) asking = network.path_of(rule);
  CO_TRY(network.status());

  const NetworkRules rules{egress::saved_form(network, internet_access), !asking.empty()};
  if (rules.policy.empty() && !clears_rules(call.body, network)) co_return std::nullopt;
  if (!rules.need_enforcing) co_return rules;
  if (!call.services.egress) co_return fail(Code::unimplemented, "{} needs a bridge that runs with --egress", asking);
  CO_TRY(co_await call.services.egress->check_servers(std::move(policy)));
  co_return rules;
}

Result<NetworkRules> inherit_rules(const NetworkRules& origin, const NetworkRules& wanted) {
  if (!origin.need_enforcing) return wanted;
  // E2B's SDKs send `allow_internet_access: true` with every create.
  if (!wanted.need_enforcing) return origin;
  if (egress::from_saved_form(wanted.policy).is_within(egress::from_saved_form(origin.policy))) return wanted;
  return fail(
      Code::failed_precondition,
      "these network rules may allow what those of the snapshot or template do not; start with its own, and then "
      "update the sandbox's network");
}

// Replaces all outbound rules, unless the request has only inbound settings.
Task<Result<Reply>> update_network(Call& call) {
  CO_TRY_LET(sandbox, call.services.fleet.find(call.id));
  InboundSettings inbound;
  call.body.read(inbound);
  CO_TRY(check_supported(inbound));
  CO_TRY_LET(rules, co_await read_network_rules(call, call.body));
  CO_TRY(finish(call.body));
  if (rules && rules->need_enforcing) CO_TRY(co_await check_sandbox(call, *sandbox));
  const Request request = request::Update{.public_traffic = inbound.public_traffic,
                                          .masked_host = inbound.masked_host,
                                          .https_ports = inbound.https.ports(),
                                          .network = rules};
  CO_TRY(co_await call.services.fleet.apply(call.id, request));
  co_return Reply(204);
}

Task<Result<Reply>> list_refusals(Call& call) {
  CO_TRY(call.services.fleet.find(call.id));
  CO_TRY_LET(egress, egress_of(call));
  std::vector<RefusalView> views;
  for (const auto& [decision, time, count] : egress->refusals_of(call.id)) {
    views.push_back({time, count, std::string(decision.kind), std::string(decision.outcome), decision.destination,
                     decision.request, decision.rule, decision.reason});
  }
  co_return json_reply(200, views);
}

}  // namespace envd::bridge
