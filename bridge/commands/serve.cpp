// Puts the parts together, listens, and answers signals.
#include <csignal>
#include <cstdlib>

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/runtime.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "bridge/api/api.hpp"
#include "bridge/commands/commands.hpp"
#include "bridge/commands/serve_options.hpp"
#include "bridge/http2/connection.hpp"
#include "bridge/lifecycle/launcher/launcher.hpp"
#include "bridge/lifecycle/state_directory.hpp"
#include "bridge/metrics/metrics.hpp"
#include "bridge/mounts/attachments.hpp"
#include "bridge/proxy/proxy.hpp"
#include "bridge/tls/allocations.hpp"
#include "bridge/tls/tls.hpp"
#include "rpc/http/cors.hpp"
#include "rpc/http/server.hpp"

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

class Bridge {
 public:
  Bridge(const ServeOptions& options, std::unique_ptr<Store> store, std::unique_ptr<egress::Egress> egress)
      : options_(options),
        domain_(domain_hints(options)),
        egress_(std::move(egress)),
        attachments_(registry_, options.mount_roots, volumes_, options.mount_timeout),
        store_(std::move(store)),
        launcher_(options.launcher, options.launcher_timeout, egress_ ? egress_->trust().ca_certificate : "", catalog_),
        agents_(egress_ ? &egress_->trust() : nullptr, options.mount_timeout),
        events_(*store_, options.max_event_bytes),
        fleet_(parts(), fleet_limits(options)),
        snapshots_(fleet_, parts(), fleet_limits(options).retry_interval),
        pools_(fleet_, parts(), fleet_limits(options).retry_interval),
        builds_(options.builds, catalog_, fleet_, parts()),
        keys_(fleet_),
        api_({fleet_, snapshots_, pools_, events_, launcher_, catalog_, builds_, uploads_, keys_, options.mount_roots,
              volumes_, egress_.get(), options.guest_timeout},
             operations_, domain_, {options.api_key, options.dialect, !options.tls_cert.empty()}),
        proxy_(registry_, proxy_options()) {
    if (egress_) egress_->serve(registry_);
    server_.emplace(
        server_limits(options), [this](http::Exchange& exchange) { return serve(exchange); },
        options.no_http2 ? nullptr : http2::serve);
  }
  Bridge(const Bridge&) = delete;
  Bridge& operator=(const Bridge&) = delete;
  ~Bridge() {
    server_.reset();
    operations_.abandon();
  }

  Task<Result<>> run() {
    CO_TRY(co_await load_certificate());
    CO_TRY(start());
    co_await until_told_to_stop();
    log::info("draining", {{"connections", server_->connections()}});
    co_await unless(until_told_to_stop(), wind_down());
    log::info("stopped");
    co_return {};
  }

 private:
  FleetParts parts() { return {registry_, *store_, launcher_, agents_, events_, operations_}; }

  ProxyOptions proxy_options() {
    return {.domain = options_.domain,
            .api_key = options_.api_key,
            .encrypted = !options_.tls_cert.empty(),
            .connections_per_sandbox = options_.max_sandbox_connections,
            .visits_are_use = options_.dialect == Dialect::cubesandbox,
            .wake = [this](std::string id) { return wake(std::move(id)); }};
  }

  Task<Result<>> wake(std::string id) {
    Task<Result<Change>> woken = operations_.start(fleet_.apply(std::move(id), request::Wake()));
    CO_TRY(co_await woken);
    co_return {};
  }

  Result<> start() {
    std::vector<Fd> listeners;
    for (const Address& address : options_.listen) {
      TRY_LET(listener, listen_on(address));
      listeners.push_back(std::move(listener));
    }
    if (domain_.flag.empty() && domain_.variable.empty()) {
      log::warn("with no --domain or E2B_DOMAIN, the domain that SDKs are told is derived from each request");
    }
    TRY(volumes_.load(options_.state_dir, options_.volume_size));
    TRY(catalog_.load(options_.state_dir));
    TRY(launcher_.recover(options_.state_dir));
    TRY(fleet_.recover());
    TRY(snapshots_.recover());
    builds_.recover();
    if (!options_.warm_pools.empty() && !store_->is_durable())
      log::warn("with no --state-dir, a crash leaves pooled guests running");
    pools_.start(options_.warm_pools);
    for (Fd& listener : listeners) {
      TRY_LET(address, local_address(listener.get()));
      detect_dead_peers(listener.get());  // or a client that vanished would keep its sandbox alive for ever
      http::Server::Wrapper wrap;
      if (identity_)
        wrap = [this](Fd socket) { return identity_->accept(std::make_unique<Stream>(std::move(socket))); };
      server_->serve(std::move(listener), std::move(wrap));
      log::info(
          "listening",
          {{"address", address.to_string()}, {"scheme", identity_ ? "https" : "http"}, {"version", product_version()}});
    }
    return {};
  }

  Task<> serve(http::Exchange& exchange) {
    const auto destination = proxy_.destination_of(exchange.request());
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

  Task<Result<>> load_certificate() {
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

  Task<> until_told_to_stop() {
    while (true) {
      const int signal = co_await signals_.next();
      if (signal != SIGHUP) co_return;
      const Result<> loaded = co_await load_certificate();
      if (!loaded) log::error("keeping the old certificate", {{"error", loaded.error().message}});
    }
  }

  // Changes under way are finished, however long the launcher takes; only a second signal abandons them.
  Task<> wind_down() {
    co_await within(options_.drain_timeout, server_->drain());
    server_.reset();
    co_await builds_.close();
    co_await pools_.close();
    co_await fleet_.close();
    co_await snapshots_.close();
    co_await attachments_.close();
    co_await within(longest_handshake, until_handshakes_end());
  }

  const ServeOptions& options_;
  Signals signals_{{SIGTERM, SIGINT, SIGHUP}};
  std::optional<TlsIdentity> identity_;
  DomainHints domain_;
  std::unique_ptr<egress::Egress> egress_;
  Registry registry_;
  mounts::Volumes volumes_;
  mounts::Attachments attachments_;
  std::unique_ptr<Store> store_;
  Catalog catalog_;
  Launcher launcher_;
  HttpAgents agents_;
  EventLog events_;
  Operations operations_;
  Fleet fleet_;
  Snapshots snapshots_;
  WarmPools pools_;
  Builds builds_;
  Uploads uploads_;
  IdempotencyKeys keys_;
  Api api_;
  Proxy proxy_;
  std::optional<http::Server> server_;
};

}  // namespace

Result<> serve_command(Arguments arguments) {
  const bool counts_tls = count_openssl_allocations();
  TRY_LET(options, ServeOptions::parse(arguments));
  if (!options) return {};
  if (options->verbose) log::set_level(log::Level::debug);
  if (!counts_tls) log::warn("OpenSSL was in use before the start, so the memory of TLS connections is not budgeted");
  raise_descriptor_limit();
  Result<std::unique_ptr<Store>> store = std::make_unique<Store>();
  if (!options->state_dir.empty()) store = StateDirectory::open(options->state_dir, options->max_event_bytes);
  TRY(store);
  Result<std::unique_ptr<egress::Egress>> egress = nullptr;
  if (options->egress.enabled) egress = egress::Egress::open(options->egress, options->state_dir);
  TRY(egress);
  Bridge bridge(*options, std::move(*store), std::move(*egress));
  return run_loop(bridge.run());
}

}  // namespace envd::bridge
