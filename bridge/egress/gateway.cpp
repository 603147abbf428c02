#include "bridge/egress/gateway.hpp"

#include "base/counted.hpp"
#include "base/log.hpp"
#include "base/runtime.hpp"
#include "bridge/egress/connection.hpp"
#include "bridge/egress/queries.hpp"
#include "bridge/egress/route.hpp"
#include "bridge/metrics/metrics.hpp"
#include "rpc/egress.hpp"
#include "rpc/tunnel.hpp"

namespace envd::egress {
namespace {

// Firecracker allows a VM 1,023 vsock connections, which inbound traffic needs too.
constexpr std::size_t max_connections = 256;
constexpr std::size_t max_queries = 64;
constexpr std::size_t max_unsent_bytes = 256 << 10;
// Keep-alive interval. After a snapshot that the bridge did not take, only a write reveals that the stream is dead.
constexpr Duration probe_interval = 5s;
constexpr Duration first_retry = 50ms;
constexpr Duration longest_retry = 5s;
constexpr Duration retry_if_unable = 5min;

// One stream of announcements, and the connections and queries started from it.
class Session {
 public:
  Session(SandboxContext& sandbox, bridge::Guest& guest, std::string token)
      : sandbox_(sandbox), guest_(guest), token_(std::move(token)) {}

  Task<Result<>> run(Stream& stream) { return first_of(take_announcements(stream), send_replies(stream)); }
  Task<> until_idle() { return both(queries_.until_empty(), connections_.until_empty()); }

 private:
  Task<Result<>> take_announcements(Stream& stream) {
    EgressReader announcements(stream);
    while (true) {
      CO_TRY_LET(message, co_await announcements.next());
      co_await sandbox_.budget.spend(Budget::connection);
      if (unsent_.size() > max_unsent_bytes) co_return fail(Code::resource_exhausted, "the agent does not read");
      if (!message.dns.empty()) {
        // Dropping a query is safe, since the guest's resolver retries.
        if (has_room(queries_, max_queries, "query")) queries_.spawn(serve_query(std::move(message)));
      } else if (message.port > 0 && message.port <= UINT16_MAX &&
                 has_room(connections_, max_connections, "connection")) {
        connections_.spawn(serve_connection(std::move(message)));
      } else {
        reply({.id = message.id});
      }
      release_memory_soon();
    }
  }

  // The last quarter of the host's limit is reserved for sandboxes with few open jobs, so that busy ones cannot starve
  // the rest.
  bool has_room(const TaskGroup& open, std::size_t limit, std::string_view kind) {
    const HostContext& host = sandbox_.host;
    const std::size_t host_limit = open.size() < limit / 16 ? host.max_jobs : host.max_jobs / 4 * 3;
    if (open.size() < limit && host.open_jobs < host_limit) return true;
    const std::string reason = open.size() < limit ? "the host has too many open" : fmt::format("{} are open", limit);
    sandbox_.audit.record({kind, "refused", "", "", "limit", reason});
    return false;
  }

  Task<> serve_query(EgressMessage query) {
    const Counted job(sandbox_.host.open_jobs);
    const Job task{.input = std::move(query.dns)};
    const auto worker = co_await sandbox_.worker.start(task, Fd());
    std::string answer;
    if (worker) answer = co_await answer_questions(sandbox_, **worker);
    reply({.id = query.id, .dns = answer.substr(0, largest_dns_datagram)});
  }

  Task<> serve_connection(EgressMessage announced) {
    const Counted job(sandbox_.host.open_jobs);
    const Counted gauge(bridge::metrics().egress_connections);
    Acceptor accept = [this, id = announced.id] { return take_connection(id); };
    const bool accepted =
        co_await egress::serve_connection(sandbox_, announced.address, announced.port, std::move(accept));
    if (!accepted) reply({.id = announced.id});
  }

  Task<Result<bridge::RawLink>> take_connection(std::int64_t id) {
    CO_TRY_LET(link, co_await guest_.upgrade(fmt::format("/egress/accept?id={}", id), tunnel_protocol, token_));
    co_return link.release();
  }

  void reply(const EgressMessage& message) {
    unsent_ += to_frame(message);
    has_unsent_.notify();
  }

  Task<Result<>> send_replies(Stream& stream) {
    while (true) {
      if (unsent_.empty()) co_await within(probe_interval, has_unsent_.next());
      const std::string frames = unsent_.empty() ? to_frame({}) : std::exchange(unsent_, {});
      CO_TRY(co_await stream.write(frames));
    }
  }

  SandboxContext& sandbox_;
  bridge::Guest& guest_;
  std::string token_;
  std::string unsent_;
  Event has_unsent_;
  TaskGroup queries_;
  TaskGroup connections_;
};

Task<> until_suspended(HostContext& host) {
  while (!host.is_suspended) co_await host.suspension_changed.wait();
}

// The agent may have restarted, so its egress is set up again each time.
Task<Result<bridge::Link>> open_announcements(bridge::Guest& guest, std::string token, const bridge::GuestTrust& trust,
                                              bool keeps_tunnels) {
  CO_TRY(co_await bridge::set_up_egress(guest, token, trust));
  std::string target = keeps_tunnels ? "/egress/announcements?keepTunnels=true" : "/egress/announcements";
  co_return co_await guest.upgrade(std::move(target), egress_protocol, token);
}

Task<> finish(std::unique_ptr<Session> session, std::shared_ptr<bridge::Guest> guest) {
  co_await unless(first_of(guest->until_retired(), guest->until_reset()), session->until_idle());
}

}  // namespace

Gateway::Gateway(HostContext& host, bridge::EndpointPtr endpoint)
    : endpoint_(std::move(endpoint)), sandbox_(host, *endpoint_) {
  tasks_.spawn(follow_policy());
  tasks_.spawn(follow_guest());
}

Task<> Gateway::follow_policy() {
  while (true) {
    const std::string saved = saved_policy();
    sandbox_.policy = from_saved_form(saved);
    // The operator's flags may have changed since the DNS servers were accepted. If none is left, no name resolves.
    if (auto& servers = sandbox_.policy.dns_servers) {
      std::erase_if(*servers, [&](Ipv4 server) { return !check_dns_server(sandbox_.host.options, server); });
    }
    sandbox_.policy_changed.notify();
    while (saved_policy() == saved) co_await endpoint_->until_changed();
  }
}

Task<> Gateway::follow_guest() {
  while (true) {
    while (!endpoint_->guest()) co_await endpoint_->until_changed();
    const std::shared_ptr<bridge::Guest> guest = endpoint_->guest();
    co_await unless(first_of(guest->until_retired(), guest->until_reset()), keep_serving(guest));
    keeps_tunnels_ = false;
  }
}

Task<> Gateway::keep_serving(std::shared_ptr<bridge::Guest> guest) {
  for (Duration pause = first_retry;; pause = std::min(pause * 2, longest_retry)) {
    while (sandbox_.host.is_suspended) co_await sandbox_.host.suspension_changed.wait();
    const TimePoint start = Clock::now();
    const Result<> ended = co_await serve(guest);
    if (ended) continue;
    const bool is_unable = ended.error().code == Code::unimplemented;
    log::write(is_unable ? log::Level::info : log::Level::debug, "the guest has no egress",
               {{"sandboxID", endpoint_->id()}, {"error", ended.error().message}});
    if (Clock::now() - start > longest_retry) pause = first_retry;
    co_await within(is_unable ? retry_if_unable : pause, endpoint_->until_changed());
  }
}

// Returns success only when egress is suspended.
Task<Result<>> Gateway::serve(std::shared_ptr<bridge::Guest> guest) {
  HostContext& host = sandbox_.host;
  const std::string token = endpoint_->access().access_token;
  auto link = co_await unless(until_suspended(host), open_announcements(*guest, token, host.trust, keeps_tunnels_));
  if (!link) co_return {};
  CO_TRY(*link);
  auto session = std::make_unique<Session>(sandbox_, *guest, token);
  const auto ended = co_await unless(until_suspended(host), session->run((*link)->upgrade()));
  keeps_tunnels_ = !ended;
  if (!ended) suspended_work_.spawn(finish(std::move(session), guest));
  co_return ended.value_or(Result<>());
}

}  // namespace envd::egress
