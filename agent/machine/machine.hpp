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

// What /init asks of the guest's files and mounts. Whatever is empty is left as it is.
struct Provisions {
  std::string certificates;
  std::string events_ip;
  std::vector<guest::Volume> volumes;
  std::string lifecycle;
  std::string hostname;
};

// The agent's hold on the machine as a whole. There is one only with --guest.
//
// A change that has begun is carried through even if its caller is cancelled: E2B's orchestrator hangs up after 50 ms
// and asks again.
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
  // In place of `restore`, and before `start`.
  Result<> adopt(const State& state);

  // Takes up what an earlier run of the agent saved.
  Result<> restore();
  // Once the agent listens: the metadata service, the port forwarder and the start command.
  void start();
  // Keeps the token and /init's settings for the next run.
  void save() const;

  // Provides, and then thaws whatever has come of that.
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
  Task<Result<T>> carry_through(Task<Result<T>> change);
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

// 412 without --guest. `what` is the route or field that asks.
Result<Machine*> machine_for(Agent& agent, std::string_view what);

}  // namespace envd::agent
