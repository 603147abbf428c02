#include "bridge/commands/bridge.hpp"

#include <csignal>
#include <cstdlib>

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "bridge/http2/connection.hpp"
#include "bridge/lifecycle/state_directory.hpp"
#include "bridge/metrics/metrics.hpp"
#include "rpc/http/cors.hpp"

namespace envd::bridge {
namespace {

// At a stop. That of a paused guest would take for ever.
constexpr Duration longest_handshake = 2s;

http::ServerLimits server_limits(const ServeOptions& options) {
  http::ServerLimits limits;
  limits.idle_time = 620s;      // longer than a load balancer's, shorter than the agent's
  limits.half_close_time = 0s;  // leaving is how a client interrupts code, so it is passed on at once
  limits.connections = options.max_connections;
  // Visitors of public ports never prove a token, so there must be room for many.
  limits.strangers = 8192;
  limits.stranger_memory = 128 << 20;
  return limits;
}

FleetLimits fleet_limits(const ServeOptions& options) {
  return {.sandboxes = options.max_sandboxes,
          .ready_timeout = options.ready_timeout,
          .guest_timeout = options.guest_timeout};
}

DomainHints domain_hints(const ServeOptions& options) {
  const char* variable = std::getenv("E2B_DOMAIN");
  return {.flag = options.domain, .variable = to_lower(trim(variable ? variable : ""))};
}

// Counts and logs a request when it ends, however it does.
struct Tally {
  explicit Tally(const http::Exchange& of) : exchange(of) {}
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;
  ~Tally() {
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

std::unique_ptr<Store> store_for(const ServeOptions& options) {
  if (options.state_dir.empty()) return std::make_unique<Store>();
  return std::make_unique<StateDirectory>(options.state_dir, options.max_event_bytes);
}

}  // namespace

Bridge::Bridge(const ServeOptions& options, Process& process, reload::Inheritance inheritance,
               std::unique_ptr<egress::Egress> egress)
    : options_(options),
      process_(process),
      inheritance_(std::move(inheritance)),
      domain_(domain_hints(options)),
      egress_(std::move(egress)),
      attachments_(registry_, options.mount_roots, volumes_, options.mount_timeout),
      store_(store_for(options)),
      launcher_(options.launcher, options.launcher_timeout, egress_ ? egress_->trust().ca_certificate : "", catalog_),
      agents_(egress_ ? &egress_->trust() : nullptr, options.mount_timeout),
      events_(*store_, options.max_event_bytes),
      fleet_(parts(), fleet_limits(options)),
      snapshots_(fleet_, parts(), fleet_limits(options).retry_interval),
      pools_(fleet_, parts(), fleet_limits(options).retry_interval),
      builds_(options.builds, catalog_, fleet_, parts()),
      uploads_(std::move(inheritance_.permits)),
      keys_(fleet_),
      api_({fleet_, snapshots_, pools_, events_, launcher_, catalog_, builds_, uploads_, keys_, options.mount_roots,
            volumes_, egress_.get(), options.guest_timeout},
           operations_, domain_, {options.api_key, options.dialect, !options.tls_cert.empty()}),
      proxy_(registry_, proxy_options()),
      predecessors_(registry_, egress_.get(), process.successor) {
  if (egress_) egress_->serve(registry_);
  server_.emplace(
      server_limits(options), [this](http::Exchange& exchange) { return serve(exchange); },
      options.no_http2 ? nullptr : http2::serve);
}

Bridge::~Bridge() {
  finishing_.cancel();
  server_.reset();
  operations_.abandon();
}

Task<Result<>> Bridge::run() {
  CO_TRY(co_await load_certificate());
  // Until the older process is committed it may take the sandboxes back, so nothing is done to them.
  operations_.hold();
  CO_TRY(recover());
  if (egress_ && process_.predecessor) egress_->keep_tunnels();
  if (process_.predecessor)
    co_await predecessors_.take_over_from(std::exchange(process_.predecessor, nullptr), *server_);
  operations_.release();
  builds_.recover();
  pools_.start(options_.warm_pools);
  CO_TRY(listen());

  co_await first_of(until_told_to_stop(), until_replaced());
  if (process_.successor.has_taken_over()) co_return {};
  log::info("draining", {{"connections", server_->connections()}});
  co_await unless(until_told_to_stop(), wind_down());
  process_.older.merge(predecessors_.close());
  log::info("stopped");
  co_return {};
}

ProxyOptions Bridge::proxy_options() {
  return {.domain = options_.domain,
          .api_key = options_.api_key,
          .encrypted = !options_.tls_cert.empty(),
          .connections_per_sandbox = options_.max_sandbox_connections,
          .visits_are_use = options_.dialect == Dialect::cubesandbox,
          .wake = [this](std::string id) { return wake(std::move(id)); },
          .accompany = std::bind_front(&reload::Successor::hand_over_in_time, &process_.successor)};
}

Task<Result<>> Bridge::wake(std::string id) {
  Task<Result<Change>> woken = operations_.start(fleet_.apply(std::move(id), request::Wake()));
  CO_TRY(co_await woken);
  co_return {};
}

Result<> Bridge::recover() {
  if (domain_.flag.empty() && domain_.variable.empty()) {
    log::warn("with no --domain or E2B_DOMAIN, the domain that SDKs are told is derived from each request");
  }
  if (!options_.warm_pools.empty() && !store_->is_durable())
    log::warn("with no --state-dir, a crash leaves pooled guests running");
  TRY(volumes_.load(options_.state_dir, options_.volume_size));
  TRY(catalog_.load(options_.state_dir));
  TRY(launcher_.recover(options_.state_dir));
  TRY(fleet_.recover());
  return snapshots_.recover();
}

Result<> Bridge::listen() {
  for (const Fd& listener : inheritance_.listeners) {
    TRY_LET(address, local_address(listener.get()));
    TRY_LET(copy, duplicate(listener.get()));
    http::Server::Wrapper wrap;
    if (identity_) wrap = [this](Fd socket) { return identity_->accept(std::make_unique<Stream>(std::move(socket))); };
    server_->serve(std::move(copy), std::move(wrap));
    log::info("listening", {{"address", address.to_string()},
                            {"scheme", identity_ ? "https" : "http"},
                            {"version", product_version()},
                            {"pid", ::getpid()}});
  }
  return {};
}

Task<> Bridge::serve(http::Exchange& exchange) {
  const auto destination = proxy_.destination_of(exchange.request());
  while (holds_calls_ && destination) {
    const EndpointPtr sandbox = *destination ? registry_.find((*destination)->sandbox_id) : nullptr;
    if (sandbox ? sandbox->guest() != nullptr : exchange.request().path() == "/health") break;
    co_await calls_released_.wait();
  }
  if (process_.successor.has_taken_over()) {
    exchange.trust();  // the successor limits callers that have no token
    co_return co_await process_.successor.forward(exchange);
  }

  Tally tally(exchange);
  if (!destination) {
    const Error& error = destination.error();
    http::allow_any_origin(exchange);
    if (error.code != Code::invalid_argument) co_return exchange.respond_error(error);
    exchange.response_headers().set("X-Content-Type-Options", "nosniff");
    exchange.respond(400, "text/plain; charset=utf-8", error.message + "\n");
  } else if (*destination) {
    tally.kind = (*destination)->port == agent_port ? "agent" : "port";
    tally.sandbox_id = (*destination)->sandbox_id;
    co_await proxy_.serve(exchange, **destination);
  } else {
    co_await api_.serve(exchange);
  }
}

Task<Result<>> Bridge::load_certificate() {
  if (options_.tls_cert.empty()) co_return {};
  auto job = [cert = options_.tls_cert, key = options_.tls_key, http2 = !options_.no_http2] {
    return TlsIdentity::load(cert, key, http2);
  };
  CO_TRY_LET(identity, co_await blocking(job));
  domain_.wildcard = identity.wildcard_domain();
  identity_ = std::move(identity);
  log::info("certificate loaded", {{"path", options_.tls_cert}});
  co_return {};
}

Task<> Bridge::until_told_to_stop() {
  while (true) {
    const int signal = co_await process_.signals.next();
    if (signal != SIGHUP) co_return;
    const Result<> loaded = co_await load_certificate();
    if (!loaded) log::error("keeping the old certificate", {{"error", loaded.error().message}});
  }
}

// After a reload, operations are held for good, so this changes no sandbox.
Task<> Bridge::stop_upkeep() {
  co_await builds_.close();
  co_await pools_.close();
  co_await fleet_.close();
  co_await snapshots_.close();
}

// Changes under way are finished, however long the launcher takes; only a second signal abandons them.
Task<> Bridge::wind_down() {
  inheritance_.listeners.clear();
  inheritance_.control = Fd();
  co_await within(options_.drain_timeout, both(server_->drain(), predecessors_.until_streams_end()));
  process_.older = predecessors_.close();
  server_.reset();
  co_await stop_upkeep();
  co_await attachments_.suspend();
  co_await within(longest_handshake, until_handshakes_end());
}

}  // namespace envd::bridge
