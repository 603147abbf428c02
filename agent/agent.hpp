#pragma once

#include <map>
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
class Run;
}  // namespace envd::code
namespace envd::http {
class Server;
}

namespace envd::agent {

class Machine;
struct Handover;

struct Upgrade {
  // Used by the old agent, before the handover.
  std::size_t under_way = 0;
  bool waits_for_unauthenticated = false;
  // Used by the new agent, while it resumes calls.
  process::Supervisor::Adopted commands;
  std::map<std::uint64_t, std::shared_ptr<code::Run>> runs;
  TimePoint paused_at;
};

Result<> configure_seccomp(const Options& options, process::SeccompProfiles& profiles);

// All of the daemon's state. The loop thread owns it, and it outlives every call.
struct Agent {
  // Applies the options: the token, cgroups, seccomp profiles and file roots. Values in `handover` take precedence.
  static Result<std::unique_ptr<Agent>> create(Options options, const Handover* handover = nullptr);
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
  std::vector<std::pair<int, bool>> listening_sockets;  // descriptor, and whether it belongs to --code-listen
  std::vector<std::string> socket_files;                // created by the agent, which unlinks them on exit
  http::Server* server = nullptr;
  http::Server* code_server = nullptr;  // if there is one
  Parkable::Table connections;          // by the connection id that the bridge sent
  Sandbox sandbox;
  process::Supervisor commands;
  std::unique_ptr<code::Contexts> contexts;
  std::shared_ptr<const fs::Roots> fs_roots;
  Watchers watchers;
  std::unique_ptr<Machine> machine;  // only with --guest
  Upgrade upgrade;
  bool is_stopping = false;
  guest::CpuTimes last_cpu_times;  // as of the last /metrics
};

}  // namespace envd::agent
