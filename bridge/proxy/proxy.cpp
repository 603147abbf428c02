#include "bridge/proxy/proxy.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "bridge/metrics/metrics.hpp"
#include "bridge/proxy/dialects/seacloud.hpp"
#include "bridge/proxy/forward.hpp"
#include "bridge/proxy/headers.hpp"
#include "rpc/http/cors.hpp"
#include "rpc/json_object.hpp"
#include "rpc/messages/launcher.hpp"

namespace envd::bridge {
namespace {

// SDKs choose the error that they raise by these words.
constexpr std::string_view not_found = "The sandbox was not found";
constexpr std::string_view port_closed = "The sandbox is running but port is not open";
constexpr std::string_view needs_traffic_token =
    "This port needs the sandbox's traffic token, in E2B-Traffic-Access-Token";

struct Refusal {
  std::string sandbox_id;
  std::string path;
  std::uint32_t port = 0;
  Failure failure;

  void describe(Fields& f) {
    failure.describe(f.sparse("sandboxId", sandbox_id).sparse("path", path).sparse("port", port));
  }
};

std::optional<SignedUrl> signed_url(std::string_view method, std::string_view target) {
  const auto [path, query_text] = cut(target, '?');
  if (path != "/files") return std::nullopt;
  const auto query = http::Query::parse(query_text);
  if (!query || !query->find("signature")) return std::nullopt;
  auto url = SignedUrl::parse(method, *query);
  return url ? std::move(*url) : SignedUrl();  // an empty one matches no token
}

bool proves_token(const http::RequestHead& request, const Destination& destination, const Access& access) {
  if (destination.port != agent_port && has_traffic_token(request.headers, access)) return true;
  const bool by_way_of_agent = destination.by == RoutedBy::proxy_path;
  if (destination.port != agent_port && destination.port != code_port && !by_way_of_agent) return false;
  if (has_access_token(request.headers, access)) return true;
  const auto url = signed_url(request.method, destination.target);
  return destination.port == agent_port && url && !url->has_expired() && url->was_signed_with(access.access_token);
}

bool is_public(std::uint16_t port, const Access& access) {
  return port != agent_port && port != code_port && access.public_traffic;
}

void refuse_unauthenticated(http::Exchange& exchange, const Destination& destination) {
  // A CORS preflight cannot carry the token, so it is answered without one.
  if (http::answer_preflight(exchange)) return;
  refuse(exchange, destination, 403, needs_traffic_token);
}

void report_refusal(http::Exchange& exchange, const Destination& destination, TunnelRefusal refusal) {
  switch (refusal) {
    case TunnelRefusal::port_closed: refuse(exchange, destination, 502, port_closed); break;
    case TunnelRefusal::port_reserved: refuse(exchange, destination, 403, "This port is the agent's own"); break;
    case TunnelRefusal::too_many_connections:
      refuse(exchange, destination, 429, "The sandbox's agent has too many connections");
      break;
  }
}

// Responds to a request with Max-Forwards: 0. TRACE is refused, since echoing it would reveal its tokens.
void answer_as_last_hop(http::Exchange& exchange, const Destination& destination) {
  if (exchange.request().method == "TRACE") {
    refuse(exchange, destination, 501, "The bridge does not echo TRACE");
  } else {
    exchange.respond(204);
  }
}

// Rejects conflicting values, since a load balancer in front might use a different one than the bridge does.
Result<std::string_view> only_value(const http::Headers& headers, std::string_view name) {
  const std::string_view first = headers.get(name);
  for (const auto& [key, value] : headers) {
    if (equals_ignoring_case(key, name) && value != first) {
      return fail(Code::invalid_argument, "{} has more than one value", name);
    }
  }
  return first;
}

Task<Result<Tunnel>> reach(Guest& guest, std::uint16_t port, const Access& access) {
  if (port != agent_port) co_return co_await guest.open_tunnel(port, access.access_token);
  CO_TRY_LET(link, co_await guest.connect());
  co_return std::move(link);
}

}  // namespace

void refuse(http::Exchange& exchange, const Destination& destination, int status, std::string_view message) {
  if (exchange.status() != 0) return;  // the unfinished response is then aborted
  Refusal refusal{.failure = {status, std::string(message)}};
  if (status == 404) refusal.path = cut(destination.target, '?').first;
  if (status != 404) refusal.sandbox_id = destination.sandbox_id;
  if (message.starts_with(port_closed)) refusal.port = destination.port;
  exchange.response_headers() = {};
  exchange.response_headers().set("X-Content-Type-Options", "nosniff");
  http::allow_any_origin(exchange);
  exchange.respond(status, "application/json; charset=utf-8", to_plain_json(refusal));
}

Result<std::optional<Destination>> Proxy::destination_of(const http::RequestHead& request) const {
  if (request.method == "CONNECT") return fail(Code::unimplemented, "this bridge does not support CONNECT");
  if (request.target == "*" && request.method == "OPTIONS") return std::nullopt;
  if (!request.target.starts_with('/')) return fail(Code::invalid_argument, "the request's target must be a path");
  const http::Headers& headers = request.headers;
  TRY_LET(id, only_value(headers, "E2b-Sandbox-Id"));
  TRY_LET(port, only_value(headers, "E2b-Sandbox-Port"));
  const Naming naming{headers.get("Host"), id, port, request.target};
  TRY_LET(named, find_destination(naming, options_.domain));
  if (named) {
    TRY(seacloud::follow_proxy_path(*named));
    return std::move(named);
  }

  // A preflight for a signed upload has another method than the one that was signed.
  const auto url = request.method == "OPTIONS" ? std::nullopt : signed_url(request.method, request.target);
  if (!url) return std::nullopt;
  const EndpointPtr signer = registry_.find_signer(*url);
  if (!signer) return fail(Code::unauthenticated, "invalid signature");
  return Destination{signer->id(), agent_port, RoutedBy::signature, request.target};
}

Task<> Proxy::serve(http::Exchange& exchange, const Destination& destination) const {
  if (destination.port == agent_port && is_internal_route(destination.target)) {
    co_return refuse(exchange, destination, 404, "This route is for the control plane alone");
  }
  const EndpointPtr sandbox = registry_.find(destination.sandbox_id);
  if (!sandbox) co_return refuse(exchange, destination, 502, not_found);

  const Access& access = sandbox->access();
  const bool authenticated = proves_token(exchange.request(), destination, access);
  const bool visiting = !authenticated && is_public(destination.port, access);
  const bool admitted = authenticated || visiting;
  if (authenticated) exchange.trust();
  if (authenticated && exchange.request().headers.find(peer_header))
    exchange.response_headers().set(authenticated_header, "1");
  if (!sandbox->guest() && !(admitted && access.auto_resume)) co_return refuse(exchange, destination, 502, not_found);
  // The agent does its own checking, and has routes that need no token.
  if (!admitted && destination.port != agent_port) co_return refuse_unauthenticated(exchange, destination);
  if (forwards_left(exchange.request()) == 0U) co_return answer_as_last_hop(exchange, destination);
  const Endpoint::Caller caller = classify(authenticated, visiting);
  if (!sandbox->has_room(caller, options_.connections_per_sandbox)) {
    co_return refuse(exchange, destination, 429, "The sandbox has too many open requests (--max-sandbox-connections)");
  }

  const Endpoint::OpenRequest counted(*sandbox, caller);
  if (!sandbox->guest()) {
    const Result<> woken = co_await options_.wake(sandbox->id());
    if (!woken && woken.error().status == 429) co_return refuse(exchange, destination, 429, woken.error().message);
  }
  const std::shared_ptr<Guest> guest = sandbox->guest();
  if (!guest) co_return refuse(exchange, destination, 502, not_found);
  if (visiting && !access.public_traffic) co_return refuse_unauthenticated(exchange, destination);

  Task<> cut_off = guest->until_cut_off();
  if (visiting) cut_off = first_of(std::move(cut_off), sandbox->until_private());
  const ProxiedRequest passage{*sandbox, caller, visiting};
  const auto outcome = co_await unless(std::move(cut_off), pass_on(exchange, destination, passage, *guest));
  if (outcome && *outcome) co_return;
  if (!sandbox->guest()) co_return refuse(exchange, destination, 502, not_found);
  if (visiting && !access.public_traffic) co_return refuse(exchange, destination, 403, needs_traffic_token);
  ++metrics().guest_failures;
  const std::string cause = outcome ? outcome->error().message : "its connections were reset";
  log::warn("a guest failed", {{"sandboxID", sandbox->id()}, {"port", destination.port}, {"error", cause}});
  refuse(exchange, destination, 502, fmt::format("{}: {}", port_closed, cause));
}

Endpoint::Caller Proxy::classify(bool authenticated, bool visiting) const {
  if (authenticated) return Endpoint::Caller::authenticated;
  return visiting && options_.visits_are_use ? Endpoint::Caller::visitor : Endpoint::Caller::unauthenticated;
}

Task<Result<>> Proxy::pass_on(http::Exchange& exchange, const Destination& destination, const ProxiedRequest& passage,
                              Guest& guest) const {
  const Access& access = passage.sandbox.access();
  CO_TRY_LET(way_in, co_await reach(guest, destination.port, access));
  if (const auto* refusal = std::get_if<TunnelRefusal>(&way_in)) {
    report_refusal(exchange, destination, *refusal);
    co_return {};
  }
  const Address& client = exchange.peer().address;
  const Arrival arrival{client.kind == Address::Kind::tcp ? client.host : std::string_view(), options_.encrypted};
  http::RequestHead head = head_for_guest(exchange.request(), destination, access, arrival, keys_);
  Link& link = std::get<Link>(way_in);
  if (destination.port == agent_port) link.make_parkable(head);
  if (std::ranges::count(access.https_ports, destination.port) > 0) {
    std::string server_name(http::host_without_port(head.headers.get("Host")));
    CO_TRY(co_await guest.start_tls(link, std::move(server_name)));
  }
  Task<> beside = options_.run_alongside(passage, link);
  beside.start();
  co_return co_await forward(exchange, std::move(head), destination.by, guest, link);
}

}  // namespace envd::bridge
