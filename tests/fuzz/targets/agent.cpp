// A client's bytes at the agent: the server, CORS, tokens, routing and Connect, up to the handlers.
#include "agent/code/routes.hpp"
#include "agent/dispatch.hpp"
#include "rpc/http/client.hpp"
#include "rpc/messages/process.hpp"
#include "rpc/signature.hpp"
#include "scripted_stream.hpp"

namespace envd::fuzz {

// With --wrap, the __real_ symbols are the real route tables, and the agent's calls go to the __wrap_ ones.
std::span<const agent::Route> real_routes() asm("__real__ZN4envd5agent6routesEv");
std::span<const agent::Route> real_code_routes() asm("__real__ZN4envd5agent11code_routesEv");
std::span<const agent::Route> harmless_routes() asm("__wrap__ZN4envd5agent6routesEv");
std::span<const agent::Route> harmless_code_routes() asm("__wrap__ZN4envd5agent11code_routesEv");

namespace {

using agent::Call;

bool has_proof(const Call& call) {
  const http::RequestHead& request = call.exchange.request();
  const std::string& token = *call.agent.sandbox.token.value();
  if (request.headers.get("X-Access-Token") == token) return true;
  const auto url = SignedUrl::parse(request.method, call.query);
  return request.path() == "/files" && url && url->was_signed_with(token) && !url->has_expired();
}

// Stands in for each handler that would start a command or touch a file.
Task<Result<>> echo(Call& call) {
  REQUIRE(has_proof(call));
  msg::StartRequest message;
  if (!call.rpc) {
    CO_TRY(co_await call.read_json(message));
    call.respond_json(message);
    co_return {};
  }
  if (call.exchange.request().path().ends_with("/StreamInput")) {
    for (bool more = true; more;) {
      CO_TRY_LET(found, co_await call.rpc->read_next(message));
      more = found;
    }
  } else {
    CO_TRY(co_await call.rpc->read_only(message));
  }
  call.rpc->queue(message);
  co_return {};
}

// Without --guest, /init changes nothing but the Agent object.
std::vector<agent::Route> disarmed(std::span<const agent::Route> table) {
  std::vector<agent::Route> routes(table.begin(), table.end());
  for (agent::Route& route : routes) {
    if (route.path != "/health" && route.path != "/init") route.handler = echo;
  }
  return routes;
}

// Whatever was sent, the output is valid HTTP and reports no internal bug. Only the last response may be truncated.
Task<> check_answers(std::string_view output) {
  http::Client client(std::make_unique<ScriptedStream>(output, Arrival::whole));
  while (true) {
    const auto head = co_await client.read_head();
    if (!head) {
      REQUIRE(head.error().code == Code::canceled);
      co_return;
    }
    REQUIRE(head->status != 500);
    const auto body = co_await client.read_whole_body(1 << 20);
    REQUIRE(body || body.error().code == Code::canceled);
    if (!body) co_return;
  }
}

Task<> serve_agent(std::string_view input) {
  agent::Options options;
  options.limits.message.size = options.limits.init_body = options.limits.server.head_size = 2048;
  agent::Agent agent(options);
  agent.sandbox.token.set("token");
  bool saw_head = false;
  http::Server server(options.limits.server, [&](http::Exchange& exchange) {
    saw_head |= exchange.request().method == "HEAD";
    return agent::dispatch(agent, exchange);
  });
  auto stream = std::make_unique<ScriptedStream>(input, input.size() % 2 ? Arrival::in_pieces : Arrival::whole);
  const auto output = stream->written;
  co_await server.serve_one(std::move(stream));
  // An answer to HEAD cannot be read without knowing that it is one.
  if (!saw_head) co_await check_answers(*output);
}

const Target agent_target("agent", [](std::string_view input) { run_loop(serve_agent(input)); });

}  // namespace

std::span<const agent::Route> harmless_routes() {
  static const auto table = disarmed(real_routes());
  return table;
}

std::span<const agent::Route> harmless_code_routes() {
  static const auto table = disarmed(real_code_routes());
  return table;
}

}  // namespace envd::fuzz
