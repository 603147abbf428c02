#pragma once

#include <memory>
#include <set>
#include <vector>

#include "agent/files/watchers.hpp"
#include "agent/options.hpp"
#include "agent/sandbox.hpp"
#include "fs/roots.hpp"
#include "guest/metrics.hpp"
#include "process/supervisor.hpp"
#include "rpc/parking.hpp"

namespace envd::code {
class Contexts;
}

namespace envd::agent {

class Machine;

// All of the daemon's state. The loop thread owns it, and it outlives every call.
struct Agent {
  // Applies the options: the token, cgroups, seccomp profiles and file roots.
  static Result<std::unique_ptr<Agent>> create(Options options);
  explicit Agent(Options chosen);
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  ~Agent();

  // Whether anyone may call, because there is no token yet and the options allow that.
  bool is_open() const { return !sandbox.token.value() && (options.allow_anonymous || options.e2b_profile); }
  std::set<std::uint16_t> tcp_ports() const;

  const Options options;
  std::vector<Address> listeners;
  std::vector<Address> code_listeners;
  Parkable::Table connections;  // those that the bridge has named
  Sandbox sandbox;
  process::Supervisor commands;
  std::unique_ptr<code::Contexts> contexts;
  std::shared_ptr<const fs::Roots> fs_roots;
  Watchers watchers;
  std::unique_ptr<Machine> machine;  // only with --guest
  guest::CpuTimes last_cpu_times;    // as of the last /metrics
};

}  // namespace envd::agent
