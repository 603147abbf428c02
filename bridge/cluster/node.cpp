#include "bridge/cluster/node.hpp"

#include <algorithm>

#include "base/counted.hpp"
#include "base/log.hpp"
#include "bridge/metrics/metrics.hpp"
#include "bridge/proxy/forward.hpp"
#include "bridge/proxy/headers.hpp"
#include "bridge/tls/tls.hpp"

namespace envd::bridge {
namespace {

// Shorter than the keep-alive timeout of a bridge that is being replaced, so that no request races with its close.
constexpr Duration idle_life = 1s;
constexpr std::size_t max_idle = 64;
constexpr Duration between_probes = 1s;
constexpr std::size_t largest_answer = 256 << 20;

}  // namespace

void Node::update(NodeRecord record) {
  if (record == record_) return;
  record_ = std::move(record);
  idle_.clear();
  is_silent_ = false;
}

Error Node::failure(Code code, const Error* cause) const {
  if (!cause) return fail(code, "node '{}' does not answer", name());
  log::warn("a node failed", {{"node", name()}, {"error", cause->message}});
  return fail(code, "node '{}' does not answer: {}", name(),
              cause->os_error == 0 ? cause->message : std::strerror(cause->os_error));
}

Task<Result<Node::Connection>> Node::dial_anew() {
  CO_TRY_LET(address, Address::parse(record_.address));
  CO_TRY_LET(socket, co_await dial(address, 10 * options_.timeout));
  if (record_.certificates.empty()) co_return std::make_unique<http::Client>(std::move(socket));

  TlsAttempt attempt = connect_unverified(std::move(socket), "");
  CO_TRY(co_await attempt.handshake);
  const std::string shown = server_fingerprint(*attempt.stream);
  const auto is_known = [&] { return std::ranges::count(record_.certificates, shown) > 0; };
  if (!is_known()) CO_TRY(co_await options_.refresh_record());  // it may have been renewed
  if (!is_known()) co_return fail(Code::unavailable, "what is at its address has another certificate");
  co_return std::make_unique<http::Client>(std::move(attempt.stream));
}

Task<Result<Node::Connection>> Node::connect() {
  if (is_silent_) co_return failure(Code::unavailable, nullptr);
  while (!idle_.empty()) {
    Connection connection = std::move(idle_.back().first);
    idle_.pop_back();
    if (connection->reusable()) co_return std::move(connection);
  }
  auto made = co_await unless(until_unresponsive(), dial_anew());
  if (!made || !*made) co_return failure(Code::unavailable, made ? &made->error() : nullptr);
  co_return std::move(*made);
}

void Node::keep(Connection connection) {
  if (idle_.size() >= max_idle || !connection->reusable()) return;
  idle_.emplace_back(std::move(connection), Clock::now() + idle_life);
  if (expiry_.size() == 0) expiry_.spawn(expire_idle());
}

Task<> Node::expire_idle() {
  while (!idle_.empty()) {
    co_await sleep_until(idle_.front().second);
    std::erase_if(idle_, [now = Clock::now()](const auto& idle) { return idle.second <= now; });
  }
}

Task<Result<>> Node::forward(http::Exchange& exchange) {
  ++metrics().forwarded_requests;
  http::RequestHead head = head_for_bridge(exchange.request());
  head.headers.set(peer_header, options_.credential);
  if (const Address& client = exchange.peer().address; client.kind == Address::Kind::tcp)
    add_forwarded_for(head.headers, client.host);

  CO_TRY_LET(connection, co_await connect());
  const auto relayed = co_await unless(until_unresponsive(), forward_to_node(exchange, std::move(head), *connection));
  if (!relayed || !*relayed) co_return failure(outcome_unknown, relayed ? &relayed->error() : nullptr);
  keep(std::move(connection));
  co_return {};
}

Task<Result<http::Response>> Node::fetch(http::RequestHead head, std::string body) {
  head.headers.set(peer_header, options_.credential);
  CO_TRY_LET(connection, co_await connect());
  auto answer = co_await unless(until_unresponsive(), connection->fetch(std::move(head), body, largest_answer));
  if (!answer || !*answer) co_return failure(outcome_unknown, answer ? &answer->error() : nullptr);
  keep(std::move(connection));
  if ((*answer)->head.status == misdirected) co_return fail(Code::unavailable, "node '{}' has moved", name());
  co_return std::move(*answer);
}

Task<> Node::until_unresponsive() {
  const Counted counted(waiting_);
  if (watcher_.size() == 0) watcher_.spawn(watch());
  while (!is_silent_) co_await fell_silent_.wait();
}

// Probes /health, since a host that loses power or its link closes no connections. All waiting requests share one
// probe, and short requests trigger none.
Task<> Node::watch() {
  while (true) {
    co_await sleep_for(between_probes);
    if (waiting_ == 0 && !is_silent_) co_return;
    const std::optional<bool> answered = co_await within(options_.timeout, probe());
    const bool is_silent = !answered.value_or(false);
    if (std::exchange(is_silent_, is_silent) == is_silent) continue;
    log::warn(is_silent ? "a node is silent" : "a node answers again", {{"node", name()}});
    idle_.clear();
    fell_silent_.notify();
  }
}

// ECONNREFUSED counts as alive: a bridge that is stopping has closed its listener, but still finishes its requests.
Task<bool> Node::probe() {
  const Result<Connection> connection = co_await dial_anew();
  if (!connection) co_return connection.error().os_error == ECONNREFUSED;
  http::RequestHead head{"GET", "/health"};
  const Result<http::Response> answer = co_await (*connection)->fetch(std::move(head), "", largest_answer);
  co_return static_cast<bool>(answer);
}

}  // namespace envd::bridge
