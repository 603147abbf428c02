// Where commands' cgroups live:
//
//   <root>/envd          the agent, if it was in <root> itself
//   <root>/commands/*    commands
//   <root>/terminals/*   terminals, with more weight so that typing stays responsive
//   <root>/system/*      commands tagged _system, which are never frozen
//
// E2B's envd puts its commands directly in <root>/user and <root>/ptys. A cgroup can hold processes or enable
// controllers for its children, but not both, so we do not use those two, and either agent can run after the other in
// one guest.
#pragma once

#include <cstdint>
#include <string>

#include "base/result.hpp"
#include "process/spec.hpp"

namespace envd::process {

class CgroupTree {
 public:
  // Makes the branches, and clears away the empty cgroups of an earlier run.
  static Result<CgroupTree> open(std::string root);

  const std::string& root() const { return root_; }
  bool has_controller(std::string_view name) const;
  // Fails, naming the limit, if its controller is missing.
  Result<> check(const Limits& limits) const;
  // A path for the command's cgroup, not used before.
  std::string place_for(const CommandSpec& spec);
  // Whether the text of a /proc/<pid>/cgroup puts that process in a command with limits.
  static bool is_limited(std::string_view membership);

  // The object serves as its own saved state in an upgrade.
  void describe(Fields& f) {
    f.bytes(1, "root", root_).add(2, "controllers", controllers_).add(3, "run_id", run_id_).add(4, "created", created_);
  }

 private:
  std::string root_;
  std::string controllers_;
  std::string run_id_;
  std::uint64_t created_ = 0;
};

}  // namespace envd::process
