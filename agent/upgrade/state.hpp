// All that one agent hands to the next. base/handover.hpp has the rules for its parts.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/agent.hpp"
#include "agent/machine/machine.hpp"
#include "code/contexts.hpp"
#include "rpc/http/server.hpp"

namespace envd::agent {

// Raise it only for a change that an older reader would misread. A reader accepts every version up to its own.
inline constexpr std::uint32_t handover_version = 1;
// The environment variable with the number of the descriptor that holds the state.
inline constexpr const char* handover_variable = "ENVD_HANDOVER_FD";

struct Handover {
  struct Listener {
    int fd = -1;
    bool is_for_code = false;
    void describe(Fields& f) { f.add(1, "fd", fd).add(2, "is_for_code", is_for_code); }
  };

  std::uint32_t version = 0;
  std::vector<int> descriptors;
  std::vector<std::string> arguments;  // of `serve`
  std::string process_name;
  TimePoint paused_at;
  std::vector<Listener> listeners;
  std::vector<std::string> socket_files;
  Sandbox::State sandbox;
  fs::Roots roots;  // as resolved at the first start, before any workload could plant a symlink
  process::CgroupTree cgroups;
  process::Supervisor::State commands;
  code::Contexts::State contexts;
  Watchers::State watchers;
  std::optional<Machine::State> machine;
  std::vector<http::SavedConnection> connections, code_connections;
  void describe(Fields& f) {
    f.add(1, "version", version).add(2, "descriptors", descriptors).bytes(3, "arguments", arguments);
    f.bytes(4, "process_name", process_name).add(5, "paused_at", paused_at).add(6, "listeners", listeners);
    f.bytes(7, "socket_files", socket_files)
        .add(8, "sandbox", sandbox)
        .add(9, "roots", roots)
        .add(10, "cgroups", cgroups);
    f.add(11, "commands", commands)
        .add(12, "contexts", contexts)
        .add(13, "watchers", watchers)
        .add(14, "machine", machine);
    f.add(15, "connections", connections).add(16, "code_connections", code_connections);
  }
};

// Call within a handover::Attempt. Fails at the first part that is busy.
Result<Handover> save_agent(Agent& agent);
// Null if this process was not started by an upgrade.
Result<std::unique_ptr<Handover>> read_handover();
// Call once the agent listens, and before the loop next runs.
Result<> adopt_agent(Agent& agent, Handover& handover);

}  // namespace envd::agent
