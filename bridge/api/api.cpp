#include "bridge/api/api.hpp"

#include <algorithm>
#include <array>

#include "base/counted.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/api/dialects/seacloud.hpp"
#include "bridge/api/volume_content.hpp"
#include "bridge/metrics/metrics.hpp"
#include "bridge/proxy/headers.hpp"
#include "rpc/errors.hpp"
#include "rpc/http/cors.hpp"
#include "rpc/messages/upgrade.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t largest_body = 1 << 20;
constexpr std::size_t longest_idempotency_key = 256;

struct Route {
  std::string_view method;
  std::string_view pattern;  // * is one segment; the first route that matches is taken
  Handler* handler;
};

constexpr std::array routes = std::to_array<Route>({
    {"GET", "/sandboxes", list_running_sandboxes},
    {"GET", "/v2/sandboxes", list_sandboxes},
    {"POST", "/sandboxes", create_sandbox},
    {"POST", "/v2/sandboxes", create_sandbox},
    {"PUT", "/sandboxes/*", put_sandbox},
    {"GET", "/sandboxes/*", get_sandbox},
    {"DELETE", "/sandboxes/*", kill_sandbox},
    {"POST", "/sandboxes/*/connect", connect_sandbox},
    {"POST", "/v2/sandboxes/*/connect", connect_sandbox},
    {"POST", "/sandboxes/*/pause", pause_sandbox},
    {"POST", "/sandboxes/*/resume", resume_sandbox},
    {"POST", "/sandboxes/*/timeout", set_timeout},
    {"POST", "/sandboxes/*/refreshes", refresh_sandbox},
    {"PUT", "/sandboxes/*/paused-retention", set_paused_retention},
    {"PUT", "/sandboxes/*/network", update_network},
    {"GET", "/sandboxes/*/network/refusals", list_refusals},
    {"GET", "/sandboxes/*/metrics", get_sandbox_metrics},
    {"POST", "/sandboxes/*/snapshots", create_snapshot},
    {"POST", "/sandboxes/*/fork", fork_sandbox},
    {"POST", "/sandboxes/*/rollback", roll_back_sandbox},
    {"POST", "/sandboxes/*/upgrade", upgrade_agent},
    {"GET", "/snapshots", list_snapshots},
    {"GET", "/templates", list_all_templates},
    {"GET", "/v2/templates", list_templates},
    {"POST", "/templates", create_template_from_image},
    {"POST", "/v3/templates", request_build},
    {"GET", "/templates/aliases/*", get_template_alias},
    {"POST", "/templates/tags", assign_tags},
    {"DELETE", "/templates/tags", remove_tags},
    {"GET", "/templates/*", get_template},
    {"GET", "/v2/templates/*", get_template},
    {"PATCH", "/templates/*", update_template},
    {"PATCH", "/v2/templates/*", update_template},
    {"POST", "/templates/*", rebuild_template},
    {"DELETE", "/templates/*", delete_template},
    {"PUT", "/templates/*/alias", set_template_alias},
    {"GET", "/templates/*/tags", list_tags},
    {"GET", "/templates/*/files/*", get_upload_link},
    {"GET", "/templates/*/builds", list_builds},
    {"POST", "/v2/templates/*/builds/*", start_build},
    {"GET", "/templates/*/builds/*/status", get_build_status},
    {"GET", "/templates/*/builds/*/logs", get_build_logs},
    {"POST", "/secrets", create_secret},
    {"GET", "/secrets", list_secrets},
    {"GET", "/secrets/*", get_secret},
    {"POST", "/secrets/*", update_secret},
    {"DELETE", "/secrets/*", delete_secret},
    {"POST", "/volumes", create_volume},
    {"GET", "/volumes", list_volumes},
    {"GET", "/volumes/*", get_volume},
    {"DELETE", "/volumes/*", delete_volume},
    {"GET", "/events/sandboxes", list_events},
    {"GET", "/events/sandboxes/*", list_events},
});

// The rest of E2B's API is at or below these. SDKs would read a 404 there as "that object does not exist".
constexpr std::array unserved = std::to_array<std::string_view>(
    {"/templates", "/v2/templates", "/v3/templates", "/default-templates", "/sandboxes/*/logs", "/v2/sandboxes/*/logs",
     "/events/webhooks", "/teams", "/nodes", "/admin", "/api-keys", "/access-tokens", "/unstable"});

struct Match {
  Handler* handler;
  std::string id;
  std::string second_id;
};

// Gives what each * stood for.
std::optional<std::vector<std::string_view>> match(std::string_view pattern, std::string_view path) {
  std::vector<std::string_view> variables;
  for (std::size_t star = 0; (star = pattern.find('*')) != std::string_view::npos; pattern.remove_prefix(star + 1)) {
    if (!path.starts_with(pattern.substr(0, star))) return std::nullopt;
    variables.push_back(cut(path.substr(star), '/').first);
    if (variables.back().empty()) return std::nullopt;
    path.remove_prefix(star + variables.back().size());
  }
  if (path != pattern) return std::nullopt;
  return variables;
}

bool is_unserved(std::string_view path) {
  for (; !path.empty(); path = path.substr(0, path.rfind('/'))) {
    if (std::ranges::any_of(unserved, [&](std::string_view pattern) { return match(pattern, path).has_value(); }))
      return true;
  }
  return false;
}

// For a 405, `answer` gets the methods that the path has.
Result<Match> find_route(const http::RequestHead& request, http::Headers& answer) {
  const std::string_view path = seacloud::without_api_prefix(request.path());
  const std::string_view method = request.method == "HEAD" ? std::string_view("GET") : request.method;
  std::vector<std::string> allowed;
  for (const Route& route : routes) {
    auto segments = match(route.pattern, path);
    if (segments) allowed.emplace_back(route.method == "GET" ? "GET, HEAD" : route.method);
    if (!segments || route.method != method) continue;
    segments->resize(2);
    TRY_LET(id, http::percent_decode(segments->front()));
    TRY_LET(second_id, http::percent_decode(segments->back()));
    return Match{route.handler, std::move(id), std::move(second_id)};
  }
  const std::string route = fmt::format("{} {}", request.method, printable(request.path().substr(0, 200)));
  if (is_unserved(path)) return fail(Code::unimplemented, "this bridge does not support {}", route);
  if (!allowed.empty()) answer.set("Allow", join(allowed, ", "));
  return fail(Code::not_found, "this bridge has no {}", route).with_status(allowed.empty() ? 404 : 405);
}

Gauges count(const Services& services) {
  Gauges gauges{.pooled = services.pools.ready()};
  for (const auto& [id, sandbox] : services.fleet.all()) {
    gauges.running += sandbox->record().state == State::running;
    gauges.paused += sandbox->record().state == State::paused;
    gauges.open_requests += sandbox->endpoint()->open_requests();
  }
  return gauges;
}

Task<Result<Reply>> run(Handler* handler, std::unique_ptr<Call> call) { co_return co_await handler(*call); }

}  // namespace

int status_of(const Error& error) {
  if (error.status == 0 && error.code == Code::failed_precondition) return 409;
  if (error.status == 0 && error.code == refused_by_agent) return 502;
  return rest_status(error);
}

Task<> Api::serve(http::Exchange& exchange) {
  const http::RequestHead& request = exchange.request();
  if (http::answer_preflight(exchange)) co_return;
  http::allow_any_origin(exchange);
  exchange.response_headers().set("Cache-Control", "no-store");
  if (request.path() == "/health") co_return exchange.respond_json(200, R"({"status":"ok"})");
  if (request.target == "*") co_return exchange.respond(204);  // OPTIONS, about the server as a whole
  if (request.method == "PUT" && request.path() == upload_route) {
    const Counted transfer(transfers_);
    const Result<> stored = co_await services_.uploads.receive(exchange);
    co_return stored ? exchange.respond(200) : exchange.respond_error(stored.error());
  }
  if (request.path().starts_with(volume_content_prefix)) {
    const Counted transfer(transfers_);
    co_return co_await serve_volume_content(exchange, services_.volumes);
  }
  if (!has_api_key(request.headers, options_.key)) {
    exchange.response_headers().set("WWW-Authenticate", "Bearer realm=\"envd-bridge\"");
    co_return exchange.respond_error(fail(Code::unauthenticated, "the API key is missing or wrong; send X-API-Key"));
  }
  exchange.trust();
  if (request.path() == "/metrics") {
    co_return exchange.respond(200, "text/plain; version=0.0.4; charset=utf-8", render_metrics(count(services_)));
  }

  const Counted call(calls_);
  const Result<Reply> reply = co_await dispatch(exchange);
  if (!reply) {
    // SDKs would try a 429 or 5xx three times more, and boot a guest each time.
    exchange.response_headers().set("Should-Retry", "false");
    co_return exchange.respond_error(reply.error().with_status(status_of(reply.error())));
  }
  if (!reply->next_token.empty()) exchange.response_headers().set("X-Next-Token", reply->next_token);
  exchange.respond(reply->status, reply->body.empty() ? "" : "application/json", reply->body);
}

Task<Result<Reply>> Api::dispatch(http::Exchange& exchange) {
  const http::RequestHead& request = exchange.request();
  CO_TRY_LET(route, find_route(request, exchange.response_headers()));
  CO_TRY_LET(query, http::Query::parse(request.query()));
  std::string key(request.headers.get("Idempotency-Key"));
  if (key.size() > longest_idempotency_key || !is_utf8(key)) {
    co_return fail(Code::invalid_argument, "Idempotency-Key must be text of at most {} bytes", longest_idempotency_key);
  }
  const bool takes_file = route.handler == upgrade_agent;
  std::optional<Counted> transfer;
  if (takes_file) transfer.emplace(transfers_);
  CO_TRY_LET(text, co_await exchange.read_whole_body(takes_file ? msg::largest_agent : largest_body));
  std::string file = takes_file ? std::exchange(text, {}) : std::string();
  CO_TRY_LET(body, JsonObject::parse(text));
  std::string gateway = seacloud::gateway_url(request, options_.encrypted);
  const Dialect dialect = gateway.empty() ? options_.dialect : Dialect::seacloud;
  const std::string_view host = request.headers.find("X-Forwarded-Host").value_or(request.headers.get("Host"));
  const bool encrypted = options_.encrypted || equals_ignoring_case(request.headers.get("X-Forwarded-Proto"), "https");
  std::string origin = fmt::format("{}://{}", encrypted ? "https" : "http", trim(cut(host, ',').first));
  auto call = std::make_unique<Call>(services_, dialect, route.id, route.second_id, std::move(query), std::move(body),
                                     std::move(key), sandbox_domain(domain_, host), std::move(origin),
                                     std::move(gateway), std::move(file));
  co_return co_await operations_.start(run(route.handler, std::move(call)));
}

}  // namespace envd::bridge
