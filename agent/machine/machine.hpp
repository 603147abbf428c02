#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/agent.hpp"
#include "agent/machine/egress.hpp"
#include "agent/machine/identity.hpp"
#include "base/operations.hpp"
#include "guest/forwarder.hpp"
#include "guest/freezer.hpp"
#include "guest/fuse/host_mounts.hpp"
#include "guest/volumes.hpp"

namespace envd::agent {

// The changes that /init makes to the guest's files and mounts. An empty field changes nothing.
struct Provisions {
  std::string certificates;
  std::string events_ip;
  std::vector<guest::Volume> volumes;
  std::string lifecycle;
  std::string hostname;
};

// Operations on the machine as a whole. It exists only with --guest.
//
// A change that has begun runs to completion even if its caller is cancelled: E2B's orchestrator disconnects after 50
// ms and retries.
class Machine {
 public:
  struct State {
    bool start_command_ran = false;
    std::optional<Egress::State> egress;
    std::vector<guest::HostMounts::State> mounts;
    guest::PortForwarder::State forwarder;
    void describe(Fields& f) {
      f.add(1, "start_command_ran", start_command_ran)
          .add(2, "egress", egress)
          .add(3, "mounts", mounts)
          .add(4, "forwarder", forwarder);
    }
  };

  explicit Machine(Agent& agent);
  Result<State> save_for_upgrade() const;
  // After an upgrade, call this in place of `restore`, and before `start`.
  Result<> adopt(const State& state);

  // Loads what an earlier run of the agent saved.
  Result<> restore();
  // Starts metadata polling, the port forwarder and the start command. Call it once the agent listens.
  void start();
  // Keeps the token and /init's settings for the next run.
  void save() const;

  // Applies the provisions, then thaws the workload even if that failed.
  Task<Result<>> wake(Provisions provisions);
  Task<Result<guest::FreezeOutcome>> freeze_workload(guest::FreezeMode mode, std::size_t limit);
  Task<guest::FreezeProgress> until_frozen(std::vector<std::string> cgroups, Duration limit);
  Task<Result<>> thaw_workload();
  Task<Result<>> freeze_root();
  Task<Result<>> thaw_root();
  // Ends every process but the agent. For PID 1.
  Task<> stop_workload();

  bool forwards(std::uint16_t port) const { return forwarder_ && forwarder_->forwards(port); }
  // Null without --mmds.
  Identity* identity() { return identity_.get(); }

  // Null until the host turns it on.
  std::unique_ptr<Egress> egress;
  guest::HostMounts host_mounts;

 private:
  template <class T>
  Task<Result<T>> run_uncancellable(Task<Result<T>> change);
  Task<Result<>> provide_and_thaw(Provisions provisions, Mutex::Lock turn);
  Task<Result<>> provide(Provisions provisions);
  void start_forwarder(const guest::PortForwarder::State& adopted);
  Task<> run_start_command();

  Agent& agent_;
  bool keeps_state_;
  bool start_command_ran_ = false;
  guest::WorkloadFreezer workload_;
  guest::RootFreezer root_;
  guest::Volumes volumes_;
  Mutex waking_;
  std::unique_ptr<Identity> identity_;
  std::optional<guest::PortForwarder> forwarder_;
  TaskGroup start_command_;
  Operations changes_;
};

// Fails with 412 without --guest. `what` names the route or field that needs the machine.
Result<Machine*> machine_for(Agent& agent, std::string_view what);

}  // namespace envd::agent
