#include "bridge/egress/queries.hpp"

#include <arpa/nameser.h>

#include "bridge/egress/resolver.hpp"

namespace envd::egress {
namespace {

constexpr std::uint32_t stand_in_ttl = 60;
constexpr unsigned svcb_type = 64;
constexpr unsigned https_type = 65;

// Record types that would only lead the guest to what egress does not carry: IPv6, QUIC, or TLS with an encrypted SNI.
bool has_no_use(unsigned type) {
  return type == ns_t_aaaa || type == svcb_type || type == https_type || type >= ns_t_tkey;
}

// Reverse look-ups are refused, since they would reveal the host's network.
Verdict decide_name(const SandboxContext& sandbox, const std::optional<std::string>& name) {
  if (!name || name->ends_with(".arpa")) return {Verdict::Action::refuse, "name", "it is not a host name"};
  return decide_query(sandbox.policy, sandbox.bounds(), *name);
}

Task<Resolution> answer(SandboxContext& sandbox, const Question& question) {
  const std::optional<std::string> name = normalize_name(question.name);
  const Verdict verdict = decide_name(sandbox, name);
  const auto audit = [&](std::string_view outcome, const Verdict& why) {
    sandbox.audit.record({"query", outcome, name.value_or(question.name), "", why.rule, why.reason});
  };
  if (verdict.action == Verdict::Action::refuse) {
    audit("refused", verdict);
    co_return {.code = ns_r_nxdomain};
  }
  if (has_no_use(question.type)) co_return {};
  audit("allowed", verdict);

  const std::vector<Ipv4> servers = sandbox.policy.dns_servers.value_or(std::vector<Ipv4>());
  const bool is_trusted = servers == sandbox.trusted_dns_servers();
  Resolution found{.ttl = stand_in_ttl};
  if (verdict.action == Verdict::Action::splice && !sandbox.host.options.proxy_resolves) {
    found = co_await resolve(*name, question.type, servers);
    if (found.code == ns_r_servfail) audit("failed", {.rule = "resolver", .reason = "it gave no usable answer"});
    std::optional<Verdict> dropped;
    std::erase_if(found.addresses, [&](Ipv4 address) {
      std::optional<Verdict> forbidden = forbid(sandbox.bounds(), address, is_own_address(address));
      if (forbidden) dropped = forbidden;
      return forbidden.has_value();
    });
    if (dropped && found.addresses.empty()) {
      audit("refused", *dropped);
      found.code = ns_r_nxdomain;
    }
  } else if (question.type == ns_t_a) {
    found.addresses.push_back(fake_address_for(*name));
  }
  if (is_trusted) sandbox.names.remember(*name, found.addresses);
  co_return found;
}

}  // namespace

Task<std::string> answer_questions(SandboxContext& sandbox, Channel& worker) {
  while (true) {
    Report report;
    const auto received = co_await worker.receive(report);
    if (!received || !report.question) co_return std::move(report.answer);
    co_await sandbox.budget.spend(Budget::query);
    const Resolution resolution = co_await answer(sandbox, *report.question);
    (void)co_await worker.send(resolution);
  }
}

}  // namespace envd::egress
