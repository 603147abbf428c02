#include "agent/dispatch.hpp"

#include "agent/access.hpp"
#include "agent/code/routes.hpp"
#include "agent/dialects/style.hpp"
#include "agent/machine/handlers.hpp"
#include "agent/resumable.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "rpc/errors.hpp"
#include "rpc/http/cors.hpp"

namespace envd::agent {
namespace {

// Returns the value of the pattern's {parameter} (empty if it has none), or nullopt if the path does not match.
std::optional<std::string_view> match(std::string_view pattern, std::string_view path) {
  const auto [before, rest] = cut(pattern, '{');
  if (rest.empty()) return pattern == path ? std::optional(std::string_view()) : std::nullopt;
  const std::string_view after = cut(rest, '}').second;
  if (path.size() <= before.size() + after.size() || !path.starts_with(before) || !path.ends_with(after)) {
    return std::nullopt;
  }
  const std::string_view value = path.substr(before.size(), path.size() - before.size() - after.size());
  return contains(value, "/") ? std::nullopt : std::optional(value);
}

struct Match {
  const Route* route = nullptr;
  std::string_view parameter;
  std::vector<std::string> other_methods;
};

Match find_route(const http::RequestHead& request, std::span<const Route> table) {
  Match found;
  const std::string_view path = request.path();
  for (const Route& route : table) {
    const auto parameter = match(route.path, path);
    if (parameter && route.method == request.method) return {&route, *parameter, {}};
    if (parameter) found.other_methods.emplace_back(route.method);
  }
  return found;
}

Match find_route(const Call& call) {
  Match found;
  if (!call.entrance.is_code_port) found = find_route(call.exchange.request(), routes());
  return found.route || !found.other_methods.empty() ? found : find_route(call.exchange.request(), code_routes());
}

void respond_with_no_route(http::Exchange& exchange, const Match& found) {
  const std::string path = printable(exchange.request().path());
  exchange.response_headers().set("X-Content-Type-Options", "nosniff");
  if (found.other_methods.empty()) {
    exchange.respond(404, "text/plain; charset=utf-8", fmt::format("there is no route {}\n", path));
    return;
  }
  const std::string allowed = join(found.other_methods, ", ");
  exchange.response_headers().set("Allow", allowed);
  exchange.respond(405, "text/plain; charset=utf-8", fmt::format("{} takes {}\n", path, allowed));
}

Task<Result<>> until_interrupted(Call& call) {
  Task<> replaced = call.is_by_token ? call.agent.sandbox.token.until_replaced() : forever();
  const bool expired = co_await unless(std::move(replaced), sleep_until(call.deadline));
  if (expired) co_return fail(Code::deadline_exceeded, "the call's deadline has passed");
  co_return fail(Code::unauthenticated, "the access token was replaced");
}

Task<Result<>> run_handler(Call& call, const Route& route) {
  if (call.exchange.resumed) co_return co_await first_of(route.resume(call), until_interrupted(call));
  CO_TRY_LET(user, basic_user(call));
  call.named_user = std::move(user);
  co_return co_await first_of(route.handler(call), until_interrupted(call));
}

Task<Result<>> run_rpc(Call& call, const Route& route) {
  rpc::ServerCall rpc(call.exchange, *route.rpc, call.agent.options.limits.message, style_for(call.exchange));
  Result<> outcome = rpc.open();
  call.rpc = &rpc;
  if (!call.exchange.resumed) call.deadline = rpc.deadline();
  if (outcome) outcome = co_await run_handler(call, route);
  rpc.finish(outcome);
  co_return outcome;
}

// A call resumed after an upgrade is not authenticated again: its signature may have expired since.
Result<> admit_or_resume(Call& call, const Route* route) {
  if (!call.exchange.resumed) {
    TRY_LET(proof, admit(call, route ? route->access : Access::token));
    if (proof != AuthMethod::none) call.exchange.trust();
    call.is_by_token = proof == AuthMethod::token;
    return {};
  }
  if (!route || !route->resume) return fail(Code::aborted, "this agent cannot go on with a call of the one before");
  SavedCall saved;
  TRY(decode_proto(std::exchange(*call.exchange.resumed, {}), saved));
  call.is_by_token = saved.is_by_token;
  call.deadline = saved.deadline;
  call.resumed_state = std::move(saved.state);
  return {};
}

Task<Result<>> route_and_run(Call& call) {
  http::Exchange& exchange = call.exchange;
  CO_TRY(refuse_web_pages(call));
  if (http::answer_preflight(exchange)) co_return {};
  http::allow_any_origin(exchange);

  const Match found = find_route(call);
  CO_TRY_LET(query, http::Query::parse(exchange.request().query()));
  call.query = std::move(query);
  CO_TRY(admit_or_resume(call, found.route));
  if (!found.route) {
    respond_with_no_route(exchange, found);
    co_return {};
  }
  CO_TRY_LET(parameter, http::percent_decode(found.parameter));
  call.parameter = std::move(parameter);
  const auto run = found.route->rpc ? run_rpc : run_handler;
  co_return co_await run(call, *found.route);
}

// The query and the error message are not logged: they may hold a signature, or a user's text.
void log_request(const http::Exchange& exchange, const Result<>& outcome, Duration taken) {
  log::debug("request", {{"method", exchange.request().method},
                         {"path", exchange.request().path()},
                         {"status", exchange.status()},
                         {"error_code", outcome ? "" : code_name(outcome.error().code)},
                         {"ms", to_millis(taken)}});
}

}  // namespace

Task<> dispatch(Agent& agent, http::Exchange& exchange, RequestOrigin entrance) {
  const TimePoint began = Clock::now();
  Call call{.agent = agent, .exchange = *exchange.http1(), .entrance = entrance};
  if (!call.exchange.resumed) name_connection(call);
  const Result<> outcome = co_await route_and_run(call);
  if (!outcome) exchange.respond_error(outcome.error());
  log_request(exchange, outcome, Clock::now() - began);
}

}  // namespace envd::agent
