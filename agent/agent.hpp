#pragma once

#include <memory>
#include <vector>

#include "agent/files/watchers.hpp"
#include "agent/options.hpp"
#include "agent/sandbox.hpp"
#include "fs/roots.hpp"
#include "process/supervisor.hpp"

namespace envd::code {
class Contexts;
}

namespace envd::agent {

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

  const Options options;
  std::vector<Address> listeners;
  std::vector<Address> code_listeners;
  Sandbox sandbox;
  process::Supervisor commands;
  std::unique_ptr<code::Contexts> contexts;
  std::shared_ptr<const fs::Roots> fs_roots;
  Watchers watchers;
};

}  // namespace envd::agent
