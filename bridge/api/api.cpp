#include "bridge/api/api.hpp"

#include "base/counted.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "bridge/api/dialects/seacloud.hpp"
#include "bridge/api/node_calls.hpp"
#include "bridge/api/placement.hpp"
#include "bridge/api/team_usage.hpp"
#include "bridge/api/volume_content.hpp"
#include "bridge/proxy/headers.hpp"
#include "rpc/errors.hpp"
#include "rpc/http/cors.hpp"
#include "rpc/messages/upgrade.hpp"

namespace envd::bridge {
namespace {

constexpr std::size_t largest_body = 1 << 20;
constexpr std::size_t longest_idempotency_key = 256;

Result<> check_allowed(const Route& route, const Team& team) {
  if (route.has(Route::for_operator) && !team.is_operator())
    return fail(Code::permission_denied, "this needs the operator's key");
  return route.grant ? team.check(*route.grant) : Result<>();
}

Task<Result<Reply>> run(const Route& route, std::unique_ptr<Call> call) {
  if (route.has(Route::reads_shared)) CO_TRY(co_await refresh_shared(call->services));
  if (route.has(Route::of_sandbox) && !route.has(Route::of_ended_too) && !call->team.is_operator())
    CO_TRY(call->services.fleet.find(call->id, call->team.name));
  if (route.has(Route::needs_room) && call->original) co_return co_await place(*call, route);
  co_return co_await route.handler(*call);
}

Task<Result<>> forward_call(http::Exchange& exchange, NodePtr node) {
  const Result<> forwarded = co_await node->forward(exchange);
  if (!forwarded) co_return forwarded.error().with_status(503);
  co_return {};
}

void respond(http::Exchange& exchange, const Reply& reply) {
  http::Headers& headers = exchange.response_headers();
  if (reply.status >= 400) headers.set("Should-Retry", "false");
  if (!reply.next_token.empty()) headers.set("X-Next-Token", reply.next_token);
  if (!reply.missing_nodes.empty()) headers.set(missing_nodes_header, join(reply.missing_nodes, ", "));
  exchange.respond(reply.status, reply.body.empty() ? "" : reply.content_type, reply.body);
}

}  // namespace

int status_of(const Error& error) {
  if (error.status == 0 && error.code == Code::failed_precondition) return 409;
  if (error.status == 0 && error.code == refused_by_agent) return 502;
  return rest_status(error);
}

Task<Result<>> refresh_shared(Services& services) {
  CO_TRY(co_await services.catalog.refresh());
  CO_TRY(co_await services.snapshots.refresh());
  if (services.egress) CO_TRY(co_await services.egress->secrets().refresh());
  co_return co_await services.volumes.refresh();
}

Api::Api(Services services, const Keys& keys, Locator* locator, Operations& operations, const DomainHints& domain,
         ApiOptions options)
    : services_(std::move(services)),
      keys_(keys),
      locator_(locator),
      operations_(operations),
      domain_(domain),
      options_(options) {
  services_.admission.limits_of = [this](const std::string& team) { return keys_.team(team).limits; };
  services_.admission.count_elsewhere = [this](std::string team) {
    return count_elsewhere(services_, std::move(team));
  };
}

Task<> Api::serve(http::Exchange& exchange, bool is_from_peer) {
  const http::RequestHead& request = exchange.request();
  if (http::answer_preflight(exchange)) co_return;
  http::allow_any_origin(exchange);
  exchange.response_headers().set("Cache-Control", "no-store");
  if (request.path() == "/health") co_return exchange.respond_json(200, R"({"status":"ok"})");
  if (request.target == "*") co_return exchange.respond(204);  // OPTIONS, about the server as a whole
  if (request.path().starts_with(volume_content_prefix)) {
    const Counted transfer(transfers_);
    co_return co_await serve_volume_content(exchange, services_.volumes);
  }

  Task<Result<>> serving;
  if (request.method == "PUT" && request.path() == upload_route) {
    serving = receive_upload(exchange, is_from_peer);
  } else if (is_from_peer && request.path() == inquiry_route) {
    serving = answer_inquiry(exchange, services_);
  } else {
    serving = dispatch(exchange, is_from_peer);
  }
  const Result<> served = co_await serving;
  if (served) co_return;
  // SDKs would otherwise retry a 429 or 5xx three times, and boot a guest each time.
  exchange.response_headers().set("Should-Retry", "false");
  if (is_from_peer && is_lack_of_room(served.error())) exchange.response_headers().set(no_room_header, "1");
  exchange.respond_error(served.error().with_status(status_of(served.error())));
}

// Only the node that issued an upload link knows its token, so the upload is forwarded there.
Task<Result<>> Api::receive_upload(http::Exchange& exchange, bool is_from_peer) {
  CO_TRY_LET(query, http::Query::parse(exchange.request().query()));
  if (const NodePtr node =
          services_.cluster && !is_from_peer ? services_.cluster->with_tag(query.get("node")) : nullptr)
    co_return co_await forward_call(exchange, node);
  const Counted transfer(transfers_);
  CO_TRY(co_await services_.uploads.receive(exchange));
  exchange.respond(200);
  co_return {};
}

Task<NodePtr> Api::node_for(const Match& match) {
  if (match.route.has(Route::of_node)) co_return services_.cluster->with_tag(node_tag(to_lower(match.id)));
  if (services_.fleet.all().contains(match.id)) co_return nullptr;
  if (match.route.has(Route::of_any_id)) co_return co_await locator_->home_of(match.id, Locator::Search::afresh);
  if (!match.route.has(Route::of_sandbox)) co_return nullptr;
  const bool wants_log = match.route.has(Route::of_ended_too) && !services_.logs.has(match.id);
  const Locator::Search how = wants_log ? Locator::Search::ended_too : Locator::Search::usual;
  co_return co_await locator_->home_of(match.id, how);
}

Task<Result<>> Api::dispatch(http::Exchange& exchange, bool is_from_peer) {
  const http::RequestHead& request = exchange.request();
  std::optional<Team> team = team_of(request.headers, keys_);
  if (!team) {
    exchange.response_headers().set("WWW-Authenticate", "Bearer realm=\"envd-bridge\"");
    co_return fail(Code::unauthenticated, "the API key is missing or wrong; send X-API-Key");
  }
  exchange.trust();
  CO_TRY_LET(match, find_route(request, exchange.response_headers()));
  CO_TRY(check_allowed(match.route, *team));

  std::optional<Counted> counted(std::in_place, calls_);
  if (services_.cluster && !is_from_peer) {
    const NodePtr node = co_await node_for(match);
    if (node) counted.reset();  // a reload of this node need not wait for it
    if (node) co_return co_await forward_call(exchange, node);
  }
  std::optional<Counted> transfer;
  if (match.route.has(Route::takes_file)) transfer.emplace(transfers_);
  CO_TRY_LET(call, co_await read_call(exchange, match, is_from_peer));
  call->team = std::move(*team);
  CO_TRY_LET(reply, co_await operations_.start(run(match.route, std::move(call))));
  respond(exchange, reply);
  co_return {};
}

Task<Result<std::unique_ptr<Call>>> Api::read_call(http::Exchange& exchange, const Match& match, bool is_from_peer) {
  const http::RequestHead& request = exchange.request();
  CO_TRY_LET(query, http::Query::parse(request.query()));
  std::string key(request.headers.get("Idempotency-Key"));
  if (key.size() > longest_idempotency_key || !is_utf8(key)) {
    co_return fail(Code::invalid_argument, "Idempotency-Key must be text of at most {} bytes", longest_idempotency_key);
  }
  const bool takes_file = match.route.has(Route::takes_file);
  CO_TRY_LET(text, co_await exchange.read_whole_body(takes_file ? msg::largest_agent : largest_body));
  std::string file = takes_file ? std::exchange(text, {}) : std::string();
  CO_TRY_LET(body, JsonObject::parse(text));

  std::string gateway = seacloud::gateway_url(request, options_.encrypted);
  const Dialect dialect = gateway.empty() ? options_.dialect : Dialect::seacloud;
  const std::string_view host = request.headers.find("X-Forwarded-Host").value_or(request.headers.get("Host"));
  const bool encrypted = options_.encrypted || equals_ignoring_case(request.headers.get("X-Forwarded-Proto"), "https");
  std::string origin = fmt::format("{}://{}", encrypted ? "https" : "http", trim(cut(host, ',').first));
  Call read{services_,
            Team(),
            dialect,
            match.id,
            match.second_id,
            std::move(query),
            std::move(body),
            std::move(key),
            sandbox_domain(domain_, host),
            std::move(origin),
            std::move(gateway),
            std::move(file),
            is_from_peer};
  auto call = std::make_unique<Call>(std::move(read));
  if (services_.cluster && !is_from_peer) {
    call->original = {head_for_bridge(request), std::move(text)};
    call->original->head.method = match.route.method;  // not HEAD
  }
  co_return std::move(call);
}

}  // namespace envd::bridge
