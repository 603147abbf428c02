#include "agent/upgrade/state.hpp"

#include <sys/prctl.h>

#include <cstdlib>

#include "agent/code/routes.hpp"
#include "base/blocking.hpp"
#include "base/text.hpp"

namespace envd::agent {
namespace {

constexpr std::size_t largest_state = 1 << 30;

}  // namespace

// The parts that are most often busy are saved first and the large ones last, so that a failed attempt is cheap.
Result<Handover> save_agent(Agent& agent) {
  Handover state{.version = handover_version, .arguments = agent.options.arguments, .socket_files = agent.socket_files};
  TRY_LET(connections, agent.server->save(agent.upgrade.waits_for_unauthenticated));
  state.connections = std::move(connections);
  if (agent.code_server) {
    TRY_LET(code_connections, agent.code_server->save(agent.upgrade.waits_for_unauthenticated));
    state.code_connections = std::move(code_connections);
  }
  TRY_LET(contexts, agent.contexts->save());
  state.contexts = std::move(contexts);
  TRY_LET(watchers, agent.watchers.save());
  state.watchers = std::move(watchers);
  if (agent.machine) {
    TRY_LET(machine, agent.machine->save_for_upgrade());
    state.machine = std::move(machine);
  }
  // execve waits for every thread to exit, and one may be blocked on a FUSE mount that only this process serves.
  const std::size_t mount_threads = state.machine ? guest::Relay::threads * state.machine->mounts.size() : 0;
  if (pool_jobs() > mount_threads) return handover::busy("file work is under way, perhaps on a mount that hangs");
  TRY_LET(commands, agent.commands.save());
  state.commands = std::move(commands);

  for (const auto& [fd, is_for_code] : agent.listening_sockets)
    state.listeners.push_back({handover::keep(fd), is_for_code});
  state.sandbox = agent.sandbox.save();
  state.roots = *agent.fs_roots;
  state.cgroups = agent.commands.cgroups;
  std::array<char, 17> name{};
  ::prctl(PR_GET_NAME, name.data());
  state.process_name = name.data();
  return state;
}

Result<std::unique_ptr<Handover>> read_handover() {
  const char* variable = std::getenv(handover_variable);
  if (!variable) return nullptr;
  const Fd file(parse_integer<int>(variable).value_or(-1));
  ::unsetenv(handover_variable);
  TRY_LET(bytes, read_all(file.get(), largest_state));

  struct Version {
    std::uint32_t number = 0;
    void describe(Fields& f) { f.add(1, "version", number); }
  } version;
  TRY(decode_proto(bytes, version));
  if (version.number == 0 || version.number > handover_version) {
    return fail(Code::failed_precondition, "the state has version {}, and this agent reads up to {}", version.number,
                handover_version);
  }
  auto state = std::make_unique<Handover>();
  TRY(decode_proto(bytes, *state));
  return state;
}

Result<> adopt_agent(Agent& agent, Handover& handover) {
  ::prctl(PR_SET_NAME, handover.process_name.c_str());
  // The machine comes first, since the later steps may access files on its mounts.
  if (agent.machine && handover.machine) TRY(agent.machine->adopt(*handover.machine));
  Upgrade& adopted = agent.upgrade;
  adopted.commands = agent.commands.adopt(std::move(handover.commands));
  const auto spec_of = [&agent](const code::SavedContext& saved) { return saved_context_spec(agent, saved); };
  TRY_LET(runs, agent.contexts->adopt(std::move(handover.contexts), adopted.commands, spec_of));
  adopted.runs = std::move(runs);
  TRY(agent.watchers.adopt(agent, handover.watchers));
  adopted.paused_at = handover.paused_at;
  // Each handler runs until it first suspends, by which time it has taken what it needs from `adopted`.
  for (http::SavedConnection& each : handover.connections) agent.server->adopt(std::move(each), agent.connections);
  for (http::SavedConnection& each : handover.code_connections)
    agent.code_server->adopt(std::move(each), agent.connections);
  adopted = {};
  return {};
}

}  // namespace envd::agent
