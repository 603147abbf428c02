#include "agent/agent.hpp"

#include <cstdlib>

#include "agent/machine/machine.hpp"
#include "agent/process/seccomp_files.hpp"
#include "agent/upgrade/state.hpp"
#include "base/log.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "code/contexts.hpp"
#include "guest/environment.hpp"

namespace envd::agent {
namespace {

Result<std::optional<std::string>> configured_token(const Options& options) {
  const char* variable = std::getenv("ENVD_ACCESS_TOKEN");
  if (options.token_file.empty() && (!variable || trim(variable).empty())) return std::optional<std::string>();
  TRY_LET(token, options.token_file.empty() ? clean_secret(variable, "ENVD_ACCESS_TOKEN")
                                            : read_secret_file(options.token_file));
  return std::optional(std::move(token));
}

// An explicit --cgroup-root must work. A guest whose kernel has no cgroups runs without them.
Result<> open_cgroups(const Options& options, process::CgroupTree& cgroups) {
  const bool named = !options.cgroup_root.empty();
  if (options.no_cgroups || (!named && !options.guest)) return {};
  auto tree = process::CgroupTree::open(named ? options.cgroup_root : "/sys/fs/cgroup");
  if (tree) {
    cgroups = std::move(*tree);
  } else if (named && !options.e2b_profile) {
    return tree.error().with_context("--cgroup-root");
  } else {
    log::warn("running without cgroups", {{"error", tree.error().message}});
  }
  return {};
}

// Set-up for a fresh start. After an upgrade, this state comes from the handover instead.
Result<> set_up_first(Agent& agent) {
  const Options& options = agent.options;
  TRY_LET(token, configured_token(options));
  agent.sandbox.token.set(std::move(token));
  agent.sandbox.internal_variables["E2B_SANDBOX"] = options.guest ? "true" : "false";
  if (options.guest) agent.sandbox.image_variables = guest::image_environment();
  fs::Roots roots;
  for (const std::string& root : options.fs_roots) TRY(roots.add(root));
  agent.fs_roots = std::make_shared<fs::Roots>(std::move(roots));
  return open_cgroups(options, agent.commands.cgroups);
}

}  // namespace

Agent::Agent(Options chosen) : options(std::move(chosen)), commands(options.limits.commands) {}

Agent::~Agent() = default;

Result<> configure_seccomp(const Options& options, process::SeccompProfiles& profiles) {
  if (!options.seccomp_dir.empty()) TRY(load_seccomp_profiles(options.seccomp_dir, profiles));
  return options.default_seccomp_profile.empty() ? Result<>()
                                                 : profiles.set_base_profile(options.default_seccomp_profile);
}

Result<std::unique_ptr<Agent>> Agent::create(Options options, const Handover* handover) {
  auto agent = std::make_unique<Agent>(std::move(options));
  const Options& chosen = agent->options;
  agent->sandbox.own_home = chosen.home;
  agent->sandbox.exports_hostname = chosen.guest && ::getpid() == 1;
  process::Supervisor& commands = agent->commands;
  if (chosen.e2b_profile) commands.timeout_scope = process::Scope::process;
  TRY(configure_seccomp(chosen, commands.seccomp));
  agent->contexts = std::make_unique<code::Contexts>(commands, chosen.limits.contexts);

  if (handover) {
    agent->sandbox.adopt(handover->sandbox);
    agent->fs_roots = std::make_shared<fs::Roots>(handover->roots);
    commands.cgroups = handover->cgroups;
  } else {
    TRY(set_up_first(*agent));
  }
  if (chosen.guest) agent->machine = std::make_unique<Machine>(*agent);
  if (chosen.guest && !handover) TRY(agent->machine->restore());
  return agent;
}

std::set<std::uint16_t> Agent::tcp_ports() const {
  std::set<std::uint16_t> ports;
  for (const auto* addresses : {&listeners, &code_listeners}) {
    for (const Address& address : *addresses) {
      if (address.kind == Address::Kind::tcp) ports.insert(address.port);
    }
  }
  return ports;
}

}  // namespace envd::agent
