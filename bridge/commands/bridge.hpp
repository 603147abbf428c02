// One serving process: puts the parts together, routes each request, and answers signals.
#pragma once

#include <memory>
#include <optional>

#include "base/signals.hpp"
#include "bridge/api/api.hpp"
#include "bridge/commands/serve_options.hpp"
#include "bridge/lifecycle/launcher/launcher.hpp"
#include "bridge/mounts/attachments.hpp"
#include "bridge/reload/inheritance.hpp"
#include "bridge/reload/predecessors.hpp"
#include "bridge/tls/tls.hpp"

namespace envd::bridge {

// What outlives the serving in a process.
struct Process {
  Signals signals;
  std::shared_ptr<reload::Mailbox> predecessor;  // if a reload started it, until it has taken over
  const bool is_first = !predecessor;            // and so has the pid that a supervisor knows
  reload::Successor successor;
  // These close last, since the first process ends then and a supervisor may start another bridge.
  std::set<std::shared_ptr<reload::Mailbox>> older;
};

class Bridge {
 public:
  Bridge(const ServeOptions& options, Process& process, reload::Inheritance inheritance,
         std::unique_ptr<egress::Egress> egress);
  Bridge(const Bridge&) = delete;
  Bridge& operator=(const Bridge&) = delete;
  ~Bridge();

  // Until it is stopped or replaced.
  Task<Result<>> run();
  // Once it is replaced: until its clients have gone, or its successor has.
  Task<> retire();

 private:
  // In bridge.cpp.
  FleetParts parts() {
    return {registry_, *store_, launcher_, agents_, events_, operations_, admission_, logs_, commands_};
  }
  Services services();
  ProxyOptions proxy_options();
  Task<Result<>> wake(std::string id);
  Task<Result<>> recover();
  Task<Result<>> join_cluster();
  Result<> listen();
  Task<Result<>> load_certificate();
  Task<Result<>> load_keys();
  Task<> until_told_to_stop();
  Task<> suspend_logs();
  Task<> stop_upkeep();
  Task<> wind_down();

  // In bridge_routing.cpp.
  Task<> serve(http::Exchange& exchange);
  Task<bool> forward_traffic(http::Exchange& exchange, const Result<std::optional<Destination>>& destination);

  // In bridge_reload.cpp.
  Task<> until_replaced();
  Task<Result<>> reload(Duration wait);
  std::string_view lasting_work() const;
  std::string_view brief_work() const;
  Task<Result<>> hold_changes(Duration wait);
  void release_changes();
  Task<> tell_successor_to_serve();

  const ServeOptions& options_;
  Process& process_;
  reload::Inheritance inheritance_;
  std::optional<TlsIdentity> identity_;
  Keys keys_;
  DomainHints domain_;
  std::unique_ptr<Cluster> cluster_;  // these two are null for a bridge that is alone
  std::unique_ptr<Locator> locator_;
  Admission admission_;
  SandboxLogs logs_;
  CommandCollector commands_{logs_};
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
  IdempotencyKeys idempotency_keys_;
  Proxy proxy_;
  Api api_;
  bool holds_calls_ = false;  // that may change the state, for a reload
  Event calls_released_;
  reload::Predecessors predecessors_;
  TaskGroup cluster_upkeep_;
  TaskGroup finishing_;
  std::optional<http::Server> server_;
};

}  // namespace envd::bridge
