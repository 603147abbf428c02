#include "bridge/proxy.hpp"

#include "base/json_writer.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "bridge/dialects/seacloud_proxy.hpp"
#include "bridge/forward.hpp"
#include "bridge/headers.hpp"
#include "bridge/metrics.hpp"
#include "rpc/http/cors.hpp"

namespace envd::bridge {
namespace {

// SDKs choose the error that they raise by these words.
constexpr std::string_view not_found = "The sandbox was not found";
constexpr std::string_view port_closed = "The sandbox is running but port is not open";

void refuse(http::Exchange& exchange, const Destination& destination, int status, std::string_view message) {
  if (exchange.status() != 0) return;  // leaving the answer unfinished cuts it
  std::string body;
  JsonWriter json(body);
  json.begin_object();
  if (status == 404) {
    json.member("path", cut(destination.target, '?').first);
  } else {
    json.member("sandboxId", destination.sandbox_id);
  }
  if (message.starts_with(port_closed)) json.member("port", destination.port);
  json.member("message", message).member("code", status).end_object();

  exchange.response_headers() = {};
  exchange.response_headers().set("X-Content-Type-Options", "nosniff");
  http::allow_any_origin(exchange);
  exchange.respond(status, "application/json; charset=utf-8", body);
}

std::optional<SignedUrl> signed_url(std::string_view method, std::string_view target) {
  const auto [path, query_text] = cut(target, '?');
  if (path != "/files") return std::nullopt;
  const auto query = http::Query::parse(query_text);
  if (!query || !query->find("signature")) return std::nullopt;
  auto url = SignedUrl::parse(method, *query);
  return url ? std::move(*url) : SignedUrl();  // which no token signed
}

bool proves_token(const http::RequestHead& request, const Destination& destination, const SandboxRecord& sandbox) {
  if (destination.port != agent_port && has_traffic_token(request.headers, sandbox)) return true;
  const bool by_way_of_agent = destination.by == RoutedBy::proxy_path;
  if (destination.port != agent_port && destination.port != code_port && !by_way_of_agent) return false;
  if (has_access_token(request.headers, sandbox)) return true;
  const auto url = signed_url(request.method, destination.target);
  return destination.port == agent_port && url && !url->has_expired() && url->was_signed_with(sandbox.access_token);
}

bool is_public(std::uint16_t port, const Policy& policy) {
  return port != agent_port && port != code_port && policy.public_traffic;
}

void refuse_stranger(http::Exchange& exchange, const Destination& destination) {
  // A preflight cannot carry the token that the request after it will.
  if (http::answer_preflight(exchange)) return;
  refuse(exchange, destination, 403, "This port needs the sandbox's traffic token, in E2B-Traffic-Access-Token");
}

void report_declined_tunnel(http::Exchange& exchange, const Destination& destination, int status) {
  if (status == 403) {
    refuse(exchange, destination, 403, "This port is the agent's own");
  } else if (status == 429) {
    refuse(exchange, destination, 429, "The sandbox's agent has too many connections");
  } else {
    refuse(exchange, destination, 502, port_closed);
  }
}

}  // namespace

Result<std::optional<Destination>> Proxy::destination_of(const http::RequestHead& request) const {
  if (!request.target.starts_with('/')) return fail(Code::invalid_argument, "the request's target must be a path");
  const http::Headers& headers = request.headers;
  const Naming naming{headers.get("Host"), headers.get("E2b-Sandbox-Id"), headers.get("E2b-Sandbox-Port"),
                      request.target};
  TRY_LET(named, find_destination(naming, options_.domain));
  if (named) {
    TRY(seacloud::follow_proxy_path(*named));
    return std::move(named);
  }

  // A preflight for a signed upload has another method than the one that was signed.
  const auto url = request.method == "OPTIONS" ? std::nullopt : signed_url(request.method, request.target);
  if (!url) return std::nullopt;
  const SandboxPtr signer = registry_.find_signer(*url);
  if (!signer) return fail(Code::unauthenticated, "invalid signature");
  return Destination{signer->id(), agent_port, RoutedBy::signature, request.target};
}

Task<> Proxy::serve(http::Exchange& exchange, const Destination& destination) const {
  if (destination.port == agent_port && is_internal_route(destination.target)) {
    co_return refuse(exchange, destination, 404, "This route is for the control plane alone");
  }
  const SandboxPtr sandbox = registry_.find(destination.sandbox_id);
  if (!sandbox) co_return refuse(exchange, destination, 502, not_found);

  const bool proved = proves_token(exchange.request(), destination, sandbox->record());
  const bool welcome = proved || is_public(destination.port, sandbox->record().policy);
  if (proved) exchange.trust();
  if (!sandbox->guest() && !(welcome && sandbox->record().policy.auto_resume)) {
    co_return refuse(exchange, destination, 502, not_found);
  }
  // The agent does its own checking, and has routes that need no token.
  if (!welcome && destination.port != agent_port) co_return refuse_stranger(exchange, destination);
  if (!sandbox->has_room(proved, options_.connections_per_sandbox)) {
    co_return refuse(exchange, destination, 429, "The sandbox has too many open requests (--max-sandbox-connections)");
  }

  const Sandbox::OpenRequest counted(*sandbox, proved);
  if (!sandbox->guest()) (void)co_await options_.wake(sandbox->id());
  const std::shared_ptr<Guest> guest = sandbox->guest();
  if (!guest) co_return refuse(exchange, destination, 502, not_found);

  const auto outcome = co_await unless(guest->until_retired(), pass_on(exchange, destination, *sandbox, *guest));
  if (outcome && *outcome) co_return;
  if (!sandbox->guest()) co_return refuse(exchange, destination, 502, not_found);
  ++metrics().guest_failures;
  const std::string cause = outcome ? outcome->error().message : "its connections were reset";
  log::warn("a guest failed", {{"sandboxID", sandbox->id()}, {"port", destination.port}, {"error", cause}});
  refuse(exchange, destination, 502, fmt::format("{}: {}", port_closed, cause));
}

Task<Result<>> Proxy::pass_on(http::Exchange& exchange, const Destination& destination, const Sandbox& sandbox,
                              Guest& guest) const {
  Task<Result<Link>> linking = destination.port == agent_port
                                   ? guest.connect()
                                   : guest.open_tunnel(destination.port, sandbox.record().access_token);
  Result<Link> link = co_await linking;
  if (!link) {
    const int status = link.error().status;
    if (status != 502 && status != 403 && status != 429) co_return link.error();
    report_declined_tunnel(exchange, destination, status);
    co_return {};
  }
  const Address& client = exchange.peer().address;
  const Arrival arrival{client.kind == Address::Kind::tcp ? client.host : std::string_view(), options_.encrypted};
  http::RequestHead head =
      head_for_guest(exchange.request(), destination, sandbox.record().policy, arrival, options_.api_key);
  co_return co_await forward(exchange, std::move(head), destination.by, guest, *link);
}

}  // namespace envd::bridge
