// Where a request goes: to a guest, to the API, to another node, or to the process that has replaced this one.
#include "base/log.hpp"
#include "base/text.hpp"
#include "bridge/commands/bridge.hpp"
#include "bridge/metrics/metrics.hpp"
#include "rpc/http/cors.hpp"

namespace envd::bridge {
namespace {

// Counts and logs a request when it ends, on every exit path.
struct RequestRecorder {
  explicit RequestRecorder(const http::Exchange& of) : exchange(of) {}
  RequestRecorder(const RequestRecorder&) = delete;
  RequestRecorder& operator=(const RequestRecorder&) = delete;
  ~RequestRecorder() {
    constexpr int client_left = 499;
    const int status = exchange.status() == 0 ? client_left : std::min(exchange.status(), 599);
    ++metrics().requests[{kind, status}];
    log::debug("request", {{"kind", kind},
                           {"sandboxID", sandbox_id},
                           {"method", exchange.request().method},
                           {"path", exchange.request().path()},
                           {"status", status},
                           {"ms", to_millis(Clock::now() - start)}});
  }

  const http::Exchange& exchange;
  std::string_view kind = "api";
  std::string_view sandbox_id;
  TimePoint start = Clock::now();
};

// Notifies the CommandCollector at the start and at the end of a request that may start a command.
struct CommandNotice {
  CommandNotice(CommandCollector& to, EndpointPtr of) : commands(to), sandbox(std::move(of)) {
    commands.follow(sandbox);
  }
  CommandNotice(const CommandNotice&) = delete;
  CommandNotice& operator=(const CommandNotice&) = delete;
  ~CommandNotice() { commands.follow(sandbox); }

  CommandCollector& commands;
  EndpointPtr sandbox;
};

bool may_start_command(const Destination& destination) {
  const std::string_view path = cut(destination.target, '?').first;
  return destination.port == code_port ||
         (destination.port == agent_port && (path == "/process.Process/Start" || path == "/run"));
}

bool changes_nothing(const http::RequestHead& request) {
  return request.path() == "/health" || request.path() == inquiry_route;
}

void refuse_unroutable(http::Exchange& exchange, const Error& error) {
  http::allow_any_origin(exchange);
  if (error.code == Code::invalid_argument) {
    exchange.response_headers().set("X-Content-Type-Options", "nosniff");
    exchange.respond(400, "text/plain; charset=utf-8", error.message + "\n");
  } else {
    exchange.respond_error(error);
  }
}

}  // namespace

// Gives whether the request was for a sandbox of another node.
Task<bool> Bridge::forward_traffic(http::Exchange& exchange, const Result<std::optional<Destination>>& destination) {
  NodePtr home;
  if (!destination && destination.error().code == Code::unauthenticated) {
    home = co_await locator_->signer_of(exchange.request());
  } else if (destination && *destination && !registry_.find((*destination)->sandbox_id)) {
    home = co_await locator_->home_of((*destination)->sandbox_id);
  }
  if (!home) co_return false;
  const Result<> forwarded = co_await home->forward(exchange);
  if (!forwarded)
    refuse(exchange, destination ? **destination : Destination(), 502, "The sandbox's " + forwarded.error().message);
  co_return true;
}

Task<> Bridge::serve(http::Exchange& exchange) {
  const auto destination = proxy_.destination_of(exchange.request());
  const Result<bool> is_from_peer = cluster_ ? cluster_->is_from_peer(exchange.request()) : false;
  if (!is_from_peer) co_return exchange.respond_error(is_from_peer.error());
  if (cluster_ && !*is_from_peer && !process_.successor.has_taken_over()) {
    const bool was_forwarded = co_await forward_traffic(exchange, destination);
    if (was_forwarded) co_return;
  }
  while (holds_calls_ && destination) {
    const EndpointPtr sandbox = *destination ? registry_.find((*destination)->sandbox_id) : nullptr;
    if (sandbox ? sandbox->guest() != nullptr : changes_nothing(exchange.request())) break;
    co_await calls_released_.wait();
  }
  if (process_.successor.has_taken_over()) {
    exchange.trust();  // the successor applies the limits on unauthenticated clients
    co_return co_await process_.successor.forward(exchange);
  }

  RequestRecorder recorder(exchange);
  if (!destination) co_return refuse_unroutable(exchange, destination.error());
  if (!*destination) co_return co_await api_.serve(exchange, *is_from_peer);
  const Destination& guest = **destination;
  recorder.kind = guest.port == agent_port ? "agent" : "port";
  recorder.sandbox_id = guest.sandbox_id;
  std::optional<CommandNotice> notice;
  if (EndpointPtr sandbox = may_start_command(guest) ? registry_.find(guest.sandbox_id) : nullptr)
    notice.emplace(commands_, std::move(sandbox));
  co_await proxy_.serve(exchange, guest);
}

}  // namespace envd::bridge
