#include "bridge/egress/connection.hpp"

#include "base/blocking.hpp"
#include "bridge/egress/queries.hpp"
#include "bridge/egress/resolver.hpp"
#include "bridge/egress/route.hpp"
#include "bridge/egress/ruling.hpp"
#include "bridge/egress/server_socket.hpp"

namespace envd::egress {
namespace {

using enum Verdict::Action;

constexpr std::size_t max_identities = 64;
constexpr Duration identity_life = 24h;
constexpr const char* cut_by_update =
    "the new rules deny this open connection, or would have had to read it from its start";

Task<Result<std::string>> identity_for(SandboxContext& sandbox, std::string host) {
  const auto kept = sandbox.identities.find(host);
  if (kept != sandbox.identities.end() && Clock::now() < kept->second.second) co_return kept->second.first;
  co_await sandbox.budget.spend(Budget::certificate);
  auto job = [authority = sandbox.host.authority, host] { return authority.issue(host); };
  CO_TRY_LET(identity, co_await blocking(job));
  if (sandbox.identities.size() >= max_identities) sandbox.identities.clear();
  sandbox.identities[host] = {identity, Clock::now() + identity_life};
  co_return std::move(identity);
}

class Connection {
 public:
  Connection(SandboxContext& sandbox, Ipv4 address, std::uint16_t port, Acceptor accept)
      : sandbox_(sandbox),
        flow_{address, port, is_own_address(address), sandbox.names.names_of(address)},
        accept_(std::move(accept)) {}

  bool was_accepted() const { return worker_ != nullptr; }

  Task<Result<>> run() {
    if (is_dns_for_bridge(sandbox_.policy, sandbox_.bounds(), flow_)) {
      CO_TRY(co_await hand_over(true, false));
      co_await answer_questions(sandbox_, *worker_);
      co_return {};
    }
    verdict_ = decide(sandbox_.policy, sandbox_.bounds(), flow_);
    if (verdict_.action == inspect) CO_TRY(co_await inspect_and_decide());
    audit(verdict_.action == refuse ? "refused" : "allowed", verdict_.rule, verdict_.reason);
    if (verdict_.action == refuse) co_return {};

    proxy_ = sandbox_.policy.proxy;
    Task<Result<>> work = verdict_.action == splice ? run_spliced() : run_intercepted();
    co_return co_await first_of(std::move(work), until_disallowed());
  }

  void audit(std::string_view outcome, std::string rule, std::string reason, const HttpRequest* request = nullptr) {
    std::string destination = fmt::format("{}:{}", flow_.host(), flow_.port);
    if (flow_.name.empty() && !flow_.known_names.empty()) destination += fmt::format(" ({})", flow_.known_names[0]);
    sandbox_.audit.record({request ? "request" : "connection", outcome, std::move(destination),
                           request ? request->method + " " + request->path : "", std::move(rule), std::move(reason)});
  }

 private:
  void audit(const Problem& problem) {
    audit(problem.status / 100 == 4 ? "refused" : "failed", problem.rule, problem.reason,
          request_ ? &*request_ : nullptr);
  }

  Task<Result<>> hand_over(bool is_dns, bool is_inspected) {
    CO_TRY_LET(tunnel, co_await accept_());
    const Job job{std::move(tunnel.input), is_dns, is_inspected};
    CO_TRY_LET(channel, co_await sandbox_.worker.start(job, std::move(tunnel.socket)));
    worker_ = std::move(channel);
    co_return {};
  }

  Task<Result<>> inspect_and_decide() {
    CO_TRY(co_await hand_over(false, true));
    Report report;
    CO_TRY(co_await worker_->receive(report));
    const Preamble preamble = report.preamble.value_or(Preamble());
    flow_.protocol = Protocol::other;
    if (preamble.is_tls || preamble.is_http) flow_.protocol = preamble.is_tls ? Protocol::tls : Protocol::http;
    // An invalid host name is treated as absent, so the connection can only be allowed by its address.
    flow_.name = normalize_name(preamble.name).value_or("");
    if (flow_.name.empty() && !preamble.name.empty() && !parse_ipv4(preamble.name)) flow_.protocol = Protocol::other;
    verdict_ = decide(sandbox_.policy, sandbox_.bounds(), flow_);
    co_return {};
  }

  Task<Result<>> until_disallowed() {
    do {
      co_await sandbox_.policy_changed.wait();
    } while (is_still_allowed());
    audit("refused", "update", cut_by_update);
    co_return {};
  }

  bool is_still_allowed() const {
    const Policy& policy = sandbox_.policy;
    // The last request may still be streaming, or have become a WebSocket.
    return policy.proxy == proxy_ && may_continue(policy, sandbox_.bounds(), flow_, verdict_.action) &&
           (!request_ || decide_request(policy, flow_, *request_).allow);
  }

  Upstream refuse_dial(const Problem& problem) {
    audit(problem);
    return {.problem = problem};
  }

  // Connects to the server, stores the socket in `server_`, and returns the Upstream message for the worker.
  Task<Upstream> dial() {
    server_.reset();
    std::variant<Route, Problem> found = co_await find_route(sandbox_, flow_, verdict_);
    if (const auto* problem = std::get_if<Problem>(&found)) co_return refuse_dial(*problem);
    auto& route = std::get<Route>(found);
    if (std::exchange(flow_.address, route.address) != route.address) flow_.known_names = {verdict_.name};
    // A policy update during the dial was checked against the address that the guest chose, not the one dialled.
    if (!is_still_allowed()) co_return refuse_dial({"update", cut_by_update, 403});
    server_.emplace(std::move(route.socket));
    co_return std::move(route.upstream);
  }

  Task<Result<>> send_upstream(const Upstream& upstream) {
    return worker_->send(upstream, server_ ? std::vector{server_->fd()} : std::vector<int>());
  }

  Task<Result<>> run_spliced() {
    const Upstream upstream = co_await dial();
    if (upstream.problem) co_return {};
    if (!worker_) CO_TRY(co_await hand_over(false, false));
    const Plan plan;
    CO_TRY(co_await worker_->send(plan));
    CO_TRY(co_await send_upstream(upstream));
    Report report;
    CO_TRY(co_await worker_->receive(report));
    if (report.problem) audit(*report.problem);
    if (!report.problem && !report.was_reset) server_->end_cleanly();
    co_return {};
  }

  Task<Result<>> run_intercepted() {
    Plan plan{.intercept = true, .host = flow_.host()};
    if (flow_.protocol == Protocol::tls) {
      CO_TRY_LET(identity, co_await identity_for(sandbox_, plan.host));
      plan.identity = std::move(identity);
    }
    CO_TRY(co_await worker_->send(plan));
    while (true) {
      Report report;
      const auto received = co_await worker_->receive(report);
      if (!received) break;
      co_await sandbox_.budget.spend(Budget::request);
      if (report.request) {
        const Ruling ruling = rule_on(std::move(*report.request));
        CO_TRY(co_await worker_->send(ruling));
      } else if (report.wants_upstream && request_) {
        if (server_) server_->end_cleanly();
        const Upstream upstream = co_await dial();
        CO_TRY(co_await send_upstream(upstream));
      } else if (report.problem) {
        audit(*report.problem);
      }
    }
    if (server_) server_->end_cleanly();
    co_return {};
  }

  Ruling rule_on(HttpRequest request) {
    request_.reset();
    const RequestVerdict verdict = decide_request(sandbox_.policy, flow_, request);
    Result<Ruling> ruling = Error(Code::permission_denied, verdict.reason);
    if (verdict.allow) ruling = make_ruling(verdict.transform, sandbox_.host.secrets, sandbox_.team);
    if (!ruling) {
      audit("refused", verdict.rule, ruling.error().message, &request);
      return {.problem = Problem{verdict.rule, ruling.error().message, 403}};
    }
    if (verdict.is_audited) audit("allowed", verdict.rule, "", &request);
    request_ = std::move(request);
    return std::move(*ruling);
  }

  SandboxContext& sandbox_;
  Flow flow_;
  Acceptor accept_;
  Verdict verdict_;
  std::optional<SocksProxy> proxy_;
  std::optional<HttpRequest> request_;  // the last one, if it was allowed
  std::shared_ptr<Channel> worker_;
  std::optional<ServerSocket> server_;
};

}  // namespace

Task<bool> serve_connection(SandboxContext& sandbox, Ipv4 address, std::uint16_t port, Acceptor accept) {
  Connection connection(sandbox, address, port, std::move(accept));
  const Result<> outcome = co_await connection.run();
  if (!outcome) connection.audit("failed", "bridge", outcome.error().message);
  co_return connection.was_accepted();
}

}  // namespace envd::egress
