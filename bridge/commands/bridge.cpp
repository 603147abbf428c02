#include "bridge/commands/bridge.hpp"

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "bridge/api/node_calls.hpp"
#include "bridge/api/placement.hpp"
#include "bridge/commands/cluster_flags.hpp"
#include "bridge/http2/connection.hpp"
#include "bridge/lifecycle/state_directory.hpp"

namespace envd::bridge {
namespace {

// How long shutdown waits for vsock handshakes. One with a paused guest would never finish.
constexpr Duration longest_handshake = 2s;

http::ServerLimits server_limits(const ServeOptions& options) {
  http::ServerLimits limits;
  limits.idle_time = 620s;      // longer than a load balancer's, shorter than the agent's
  limits.half_close_time = 0s;  // clients interrupt code by disconnecting, so propagate that at once
  limits.connections = options.max_connections;
  // Clients of public ports never authenticate, so this limit must be high.
  limits.unauthenticated = 8192;
  limits.unauthenticated_memory = 128 << 20;
  return limits;
}

FleetOptions fleet_options(const ServeOptions& options) {
  return {.id_prefix = options.storage().is_shared ? node_tag(options.cluster.node_name) : "",
          .ready_timeout = options.ready_timeout,
          .guest_timeout = options.guest_timeout};
}

DomainHints domain_hints(const ServeOptions& options) {
  const char* variable = std::getenv("E2B_DOMAIN");
  return {.flag = options.domain, .variable = to_lower(trim(variable ? variable : ""))};
}

std::unique_ptr<Store> store_for(const ServeOptions& options) {
  if (options.state_dir.empty()) return std::make_unique<Store>();
  return std::make_unique<StateDirectory>(options.state_dir, options.cluster.shared_directory, options.max_event_bytes);
}

// Shared records are normally refreshed by API calls, but a running sandbox uses secrets without making any.
Task<> keep_secrets_fresh(egress::Secrets& secrets) {
  while (true) {
    co_await sleep_for(1s);
    (void)co_await secrets.refresh();
  }
}

}  // namespace

Bridge::Bridge(const ServeOptions& options, Process& process, reload::Inheritance inheritance,
               std::unique_ptr<egress::Egress> egress)
    : options_(options),
      process_(process),
      inheritance_(std::move(inheritance)),
      keys_(options.keys),
      domain_(domain_hints(options)),
      cluster_(options.storage().is_shared ? std::make_unique<Cluster>(options.cluster) : nullptr),
      locator_(cluster_ ? std::make_unique<Locator>(*cluster_) : nullptr),
      admission_(options.host_limits, options.state_dir),
      logs_(options.max_log_bytes),
      egress_(std::move(egress)),
      attachments_(registry_, options.mount_roots, volumes_, options.mount_timeout),
      store_(store_for(options)),
      launcher_(options.launcher, options.launcher_timeout, egress_ ? egress_->trust().ca_certificate : "", catalog_),
      agents_(egress_ ? &egress_->trust() : nullptr, options.mount_timeout),
      events_(*store_, options.max_event_bytes),
      fleet_(parts(), fleet_options(options)),
      snapshots_(fleet_, parts(), fleet_options(options).retry_interval),
      pools_(fleet_, parts(), fleet_options(options).retry_interval),
      builds_(options.builds, catalog_, fleet_, parts()),
      uploads_(std::move(inheritance_.permits)),
      idempotency_keys_(fleet_),
      proxy_(registry_, keys_, proxy_options()),
      api_(services(), keys_, locator_.get(), operations_, domain_, {options.dialect, !options.tls_cert.empty()}),
      predecessors_(registry_, egress_.get(), process.successor) {
  if (egress_) egress_->serve(registry_, logs_);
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
  // Until the older process commits to the reload it may take the sandboxes back, so no operation may run yet.
  operations_.hold();
  if (cluster_) CO_TRY(co_await join_cluster());
  CO_TRY(co_await load_certificate());
  CO_TRY(co_await recover());
  if (egress_ && process_.predecessor) egress_->keep_tunnels();
  if (process_.predecessor)
    co_await predecessors_.take_over_from(std::exchange(process_.predecessor, nullptr), *server_);
  operations_.release();
  builds_.recover();
  pools_.start(options_.warm_pools);
  if (cluster_) cluster_upkeep_.spawn(keep_claims_swept(*cluster_, fleet_));
  if (cluster_ && egress_) cluster_upkeep_.spawn(keep_secrets_fresh(egress_->secrets()));
  CO_TRY(listen());

  co_await first_of(until_told_to_stop(), until_replaced());
  if (process_.successor.has_taken_over()) co_return {};
  log::info("draining", {{"connections", server_->connections()}});
  co_await unless(until_told_to_stop(), wind_down());
  process_.older.merge(predecessors_.close());
  log::info("stopped");
  co_return {};
}

Services Bridge::services() {
  return {fleet_,
          snapshots_,
          pools_,
          events_,
          launcher_,
          catalog_,
          builds_,
          uploads_,
          idempotency_keys_,
          options_.mount_roots,
          volumes_,
          admission_,
          logs_,
          commands_,
          proxy_,
          egress_.get(),
          cluster_.get(),
          options_.cluster.node_name,
          options_.state_dir,
          options_.guest_timeout};
}

ProxyOptions Bridge::proxy_options() {
  return {.domain = options_.domain,
          .encrypted = !options_.tls_cert.empty(),
          .connections_per_sandbox = options_.max_sandbox_connections,
          .visits_are_use = options_.dialect == Dialect::cubesandbox,
          .wake = [this](std::string id) { return wake(std::move(id)); },
          .run_alongside = std::bind_front(&reload::Successor::hand_over_on_reload, &process_.successor)};
}

Task<Result<>> Bridge::wake(std::string id) {
  Task<Result<Change>> woken = operations_.start(fleet_.apply(std::move(id), request::Wake()));
  CO_TRY(co_await woken);
  co_return {};
}

Task<Result<>> Bridge::join_cluster() {
  std::vector<Address> listeners;
  for (const Fd& listener : inheritance_.listeners) {
    CO_TRY_LET(address, local_address(listener.get()));
    listeners.push_back(std::move(address));
  }
  CO_TRY_LET(address, own_address(options_.cluster, listeners));
  CO_TRY(co_await cluster_->join(address));
  if (options_.tls_cert.empty()) CO_TRY(co_await cluster_->announce(""));
  co_return {};
}

Task<Result<>> Bridge::recover() {
  if (domain_.flag.empty() && domain_.variable.empty()) {
    log::warn("with no --domain or E2B_DOMAIN, the domain that SDKs are told is derived from each request");
  }
  if (!options_.warm_pools.empty() && !store_->is_durable())
    log::warn("with no --state-dir, a crash leaves pooled guests running");
  keys_.log_warnings();
  if (store_->is_durable()) {
    admission_.is_draining = ::access(draining_file(options_.state_dir).c_str(), F_OK) == 0;
    CO_TRY(logs_.open(options_.state_dir + "/logs"));
    CO_TRY(make_private_directory(options_.state_dir + "/templates"));
  }
  if (egress_) CO_TRY(co_await egress_->secrets().load(options_.storage()));
  CO_TRY(co_await volumes_.load(options_.storage(), options_.volume_size));
  CO_TRY(co_await catalog_.load(options_.storage()));
  CO_TRY(launcher_.recover(options_.state_dir, options_.cluster.shared_directory));
  CO_TRY(fleet_.recover());
  CO_TRY(snapshots_.recover());
  co_return co_await snapshots_.refresh();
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

Task<Result<>> Bridge::load_certificate() {
  if (options_.tls_cert.empty()) co_return {};
  auto job = [cert = options_.tls_cert, key = options_.tls_key, http2 = !options_.no_http2] {
    return TlsIdentity::load(cert, key, http2);
  };
  CO_TRY_LET(identity, co_await blocking(job));
  if (cluster_) CO_TRY(co_await cluster_->announce(identity.fingerprint()));
  domain_.wildcard = identity.wildcard_domain();
  identity_ = std::move(identity);
  log::info("certificate loaded", {{"path", options_.tls_cert}});
  co_return {};
}

Task<Result<>> Bridge::load_keys() {
  if (options_.key_file.empty()) co_return {};
  auto job = [path = options_.key_file]() -> Result<std::string> {
    // A pipe has been read already, and opening it again could wait for ever.
    if (std::error_code error; std::filesystem::is_fifo(path, error))
      return fail(Code::failed_precondition, "it is a pipe");
    return read_file(path);
  };
  CO_TRY_LET(text, co_await blocking(job));
  CO_TRY(keys_.replace(text));
  keys_.log_warnings();
  log::info("keys loaded", {{"path", options_.key_file}, {"keys", keys_.size()}});
  co_return {};
}

Task<> Bridge::until_told_to_stop() {
  while (true) {
    const int signal = co_await process_.signals.next();
    if (signal != SIGHUP) co_return;
    const Result<> read = co_await load_keys();
    if (!read) log::error("keeping the old keys", {{"path", options_.key_file}, {"error", read.error().message}});
    const Result<> loaded = co_await load_certificate();
    if (!loaded) log::error("keeping the old certificate", {{"error", loaded.error().message}});
  }
}

Task<> Bridge::suspend_logs() {
  co_await commands_.suspend();
  co_await logs_.suspend();
}

// After a reload, operations stay on hold permanently, so this changes no sandbox.
Task<> Bridge::stop_upkeep() {
  cluster_upkeep_.cancel();
  co_await builds_.close();
  co_await pools_.close();
  co_await fleet_.close();
  co_await snapshots_.close();
}

// Graceful shutdown. Operations in progress finish, however long the launcher takes; only a second signal aborts them.
Task<> Bridge::wind_down() {
  inheritance_.listeners.clear();
  inheritance_.control = Fd();
  co_await within(options_.drain_timeout, both(server_->drain(), predecessors_.until_streams_end()));
  process_.older = predecessors_.close();
  server_.reset();
  co_await stop_upkeep();
  if (cluster_ && fleet_.all().empty()) (void)co_await cluster_->forget(cluster_->tag());
  co_await suspend_logs();
  co_await attachments_.suspend();
  co_await within(longest_handshake, until_handshakes_end());
}

}  // namespace envd::bridge
