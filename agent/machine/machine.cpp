#include "agent/machine/machine.hpp"

#include <csignal>

#include "agent/machine/own_commands.hpp"
#include "agent/machine/saved_state.hpp"
#include "base/blocking.hpp"
#include "base/log.hpp"
#include "guest/hosts.hpp"
#include "guest/shutdown.hpp"
#include "guest/trust.hpp"

namespace envd::agent {
namespace {

constexpr std::size_t max_changes = 1024;

Result<> write_files(const std::string& certificates, const std::string& events_ip, const std::string& hostname) {
  // A failure here is only logged: the sandbox works without these names, and the events address is also in a variable.
  Result<> named;
  if (!hostname.empty()) named = guest::rename_machine(hostname);
  if (named && !events_ip.empty()) named = guest::set_host("events.e2b.local", events_ip);
  if (!named) log::warn("cannot add the hosts entry", {{"error", named.error().message}});
  if (certificates.empty()) return {};
  const Result<> installed = guest::install_certificates(certificates, "e2b-ca");
  return installed ? installed : installed.error().with_context("caBundle");
}

}  // namespace

Machine::Machine(Agent& agent)
    : agent_(agent),
      keeps_state_(can_keep_state()),
      workload_(agent.commands.cgroups.root(), [&agent](bool frozen) { agent.commands.set_frozen(frozen); }) {
  if (!keeps_state_) log::warn("/run is not a tmpfs, so a restart of the agent will forget what /init has set");
  if (agent.options.mmds) identity_ = std::make_unique<Identity>(agent);
}

Result<> Machine::restore() {
  if (!keeps_state_) return {};
  return restore_state(agent_.sandbox, start_command_ran_);
}

Result<Machine::State> Machine::save_for_upgrade() const {
  if (changes_.size() > 0 || root_.frozen()) return handover::busy("the machine is frozen, or being changed");
  State state{start_command_ran_};
  if (egress) state.egress = egress->save();
  if (forwarder_) {
    TRY_LET(forwarder, forwarder_->save());
    state.forwarder = std::move(forwarder);
  }
  TRY_LET(mounts, host_mounts.save());
  state.mounts = std::move(mounts);
  return state;
}

Result<> Machine::adopt(const State& state) {
  start_command_ran_ = state.start_command_ran;
  if (state.egress) egress = std::make_unique<Egress>(*state.egress);
  start_forwarder(state.forwarder);
  return host_mounts.adopt(state.mounts);
}

void Machine::start_forwarder(const guest::PortForwarder::State& adopted) {
  const std::string& address = agent_.options.forward_ports;
  if (!address.empty()) forwarder_.emplace(address, agent_.tcp_ports(), adopted);
}

void Machine::start() {
  const Options& options = agent_.options;
  if (identity_) identity_->refresh();
  if (!forwarder_) start_forwarder({});
  if (!options.start_command.empty() && !std::exchange(start_command_ran_, true)) {
    save();
    start_command_.spawn(run_start_command());
  }
}

void Machine::save() const {
  if (!keeps_state_) return;
  const Result<> saved = save_state(agent_.sandbox, start_command_ran_);
  if (!saved) log::error("cannot keep the token for a restart of the agent", {{"error", saved.error().message}});
}

Task<> Machine::run_start_command() {
  process::CommandSpec spec = root_command("/bin/sh", {"-c", agent_.options.start_command});
  spec.base_env = agent_.sandbox.environment_for(spec.user);
  spec.tag = "start-command";
  const auto ending = co_await run_to_end(agent_, std::move(spec));
  if (ending) {
    log::info("the start command has ended", {{"status", ending->status()}});
  } else {
    log::error("cannot run the start command", {{"error", ending.error().message}});
  }
}

template <class T>
Task<Result<T>> Machine::run_uncancellable(Task<Result<T>> change) {
  if (changes_.size() >= max_changes) {
    co_return fail(Code::resource_exhausted, "{} changes to the machine are waiting already", max_changes);
  }
  co_return co_await changes_.start(std::move(change));
}

Task<Result<>> Machine::wake(Provisions provisions) {
  // A caller that is cancelled while it waits for the lock leaves no work behind, so retries cannot pile up.
  auto turn = co_await waking_.lock();
  co_return co_await run_uncancellable(provide_and_thaw(std::move(provisions), std::move(turn)));
}

Task<Result<>> Machine::provide_and_thaw(Provisions provisions, Mutex::Lock turn) {
  const Mutex::Lock held = std::move(turn);
  const Result<> provided = co_await provide(std::move(provisions));
  const Result<> thawed = co_await workload_.thaw();
  if (!provided) co_return provided.error().with_status(400);
  if (!thawed) log::error("cannot thaw the workload", {{"error", thawed.error().message}});
  co_return {};
}

Task<Result<>> Machine::provide(Provisions provisions) {
  if (root_.frozen()) CO_TRY(co_await root_.thaw());
  if (provisions.hostname == guest::hostname()) provisions.hostname.clear();
  if (!provisions.certificates.empty() || !provisions.events_ip.empty() || !provisions.hostname.empty()) {
    auto job = [pem = provisions.certificates, ip = provisions.events_ip, name = provisions.hostname] {
      return write_files(pem, ip, name);
    };
    CO_TRY(co_await blocking(job, Lane::own_thread));
  }
  if (provisions.volumes.empty()) co_return {};
  const Result<> mounted = co_await volumes_.mount(std::move(provisions.volumes), std::move(provisions.lifecycle));
  if (!mounted) co_return mounted.error().with_context("volumeMounts");
  co_return {};
}

Task<Result<guest::FreezeOutcome>> Machine::freeze_workload(guest::FreezeMode mode, std::size_t limit) {
  return run_uncancellable(workload_.freeze(mode, limit));
}

Task<guest::FreezeProgress> Machine::until_frozen(std::vector<std::string> cgroups, Duration limit) {
  return workload_.wait(std::move(cgroups), limit);
}

Task<Result<>> Machine::thaw_workload() { return run_uncancellable(workload_.thaw()); }
Task<Result<>> Machine::freeze_root() { return run_uncancellable(root_.freeze()); }
Task<Result<>> Machine::thaw_root() { return run_uncancellable(root_.thaw()); }

Task<> Machine::stop_workload() {
  for (const auto& command : agent_.commands.running()) {
    if (command->has_terminal()) std::ignore = command->signal(SIGHUP, process::Scope::group);
  }
  co_await guest::stop_all_processes(agent_.options.shutdown_grace);
}

Result<Machine*> machine_for(Agent& agent, std::string_view what) {
  if (agent.machine) return agent.machine.get();
  return fail(Code::failed_precondition, "{} would change the whole machine, which needs --guest", what)
      .with_status(412);
}

}  // namespace envd::agent
