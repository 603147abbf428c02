#include "bridge/guest/egress_setup.hpp"

#include "bridge/guest/agents.hpp"

namespace envd::bridge {
namespace {

// An emulated guest that has just booted is slow to load a BPF program and rewrite its CA bundle.
constexpr Duration setup_time = 30s;

Task<Result<EgressReadiness>> ask(Guest& guest, std::string_view token, const EgressSetup& setup) {
  CO_TRY_LET(answer, co_await guest.ask("POST", "/egress", token, to_json(setup), setup_time));
  switch (answer.head.status) {
    case 200: break;
    case 401: co_return fail(Code::unauthenticated, "the agent refused the token");
    case 404: co_return fail(Code::unimplemented, "the guest's agent is too old for egress");
    case 412: co_return fail(Code::unimplemented, "the guest's agent runs without --guest, on a network not its own");
    case 501: co_return Error(Code::unimplemented, reason_in(answer));
    default:
      co_return fail(refused_by_agent, "the agent refused /egress with {}: {}", answer.head.status, reason_in(answer));
  }
  EgressReadiness readiness;
  if (!decode_json(answer.body, readiness)) co_return fail(refused_by_agent, "the answer to /egress is malformed");
  co_return readiness;
}

}  // namespace

Task<Result<EgressReadiness>> set_up_egress(Guest& guest, std::string token, const GuestTrust& trust) {
  EgressSetup setup{trust.ca_certificate};
  CO_TRY_LET(readiness, co_await ask(guest, token, setup));
  if (!readiness.needs_roots) co_return readiness;
  setup.roots = trust.roots;
  co_return co_await ask(guest, token, setup);
}

Result<> check_enforceable(const Result<EgressReadiness>& readiness, std::optional<bool> isolated) {
  constexpr std::string_view context = "network rules cannot be enforced";
  if (!readiness) return readiness.error().with_context(context);
  if (isolated.value_or(!readiness->has_network_device)) return {};
  return fail(Code::unimplemented, "{}: the guest may have a network of its own (see networkIsolated)", context);
}

}  // namespace envd::bridge
