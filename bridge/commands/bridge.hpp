// One serving process: wires the components together, routes each request, and handles signals.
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

// Process state that outlives the Bridge object.
struct Process {
  Signals signals;
  std::shared_ptr<reload::Mailbox> predecessor;  // set from a reload's start until the takeover
  const bool is_first = !predecessor;            // the first process has the pid that a supervisor watches
  reload::Successor successor;
  // Channels to older processes. These close last, since the first process then exits and a supervisor may start
  // another bridge.
  std::set<std::shared_ptr<reload::Mailbox>> older;
};

class Bridge {
 public:
  Bridge(const ServeOptions& options, Process& process, reload::Inheritance inheritance,
         std::unique_ptr<egress::Egress> egress);
  Bridge(const Bridge&) = delete;
  Bridge& operator=(const Bridge&) = delete;
  ~Bridge();

  // Serves until the process is stopped or replaced.
  Task<Result<>> run();
  // After a reload: keeps serving existing clients until they disconnect or the successor exits.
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
  std::unique_ptr<Cluster> cluster_;  // these two are null outside a cluster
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
  bool holds_calls_ = false;  // a reload is delaying calls that may change state
  Event calls_released_;
  reload::Predecessors predecessors_;
  TaskGroup cluster_upkeep_;
  TaskGroup finishing_;
  std::optional<http::Server> server_;
};

}  // namespace envd::bridge
