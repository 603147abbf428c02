// Runs builds: the builder makes the files, a first boot saves a warm template, and then the tags move to the build.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "bridge/lifecycle/fleet.hpp"
#include "bridge/templates/builder.hpp"
#include "bridge/templates/catalog.hpp"

namespace envd::bridge {

struct BuildOptions {
  std::string builder;  // empty if this bridge builds nothing
  std::string launcher;
  std::string workspace;                  // the builder's own directory, on this node
  std::vector<std::string> egress_flags;  // for the builder's own bridge, so that builds get the same egress rules
  std::string egress_proxy;               // not among the flags, since it may hold a password
  std::size_t max_at_once = 2;
};

class Builds {
 public:
  Builds(BuildOptions options, Catalog& catalog, Fleet& fleet, FleetParts parts);

  Result<> check_present() const;
  std::size_t running() const { return jobs_.size(); }
  // Has the builder clean up after a crash, and starts sweeping the catalog periodically.
  void recover();
  // Cancels the builds in progress, and waits for them to end.
  Task<> close();

  // Starts a build in the `waiting` state. Earlier builds that want any of the same tags are canceled.
  Task<Result<>> start(std::string template_id, std::string build_id, Recipe recipe, std::string idempotency_key);
  // Removes the template, and cancels its builds.
  Task<Result<>> remove(std::string template_id);
  // Frees the disks of builds that have lost their last tag.
  Task<> sweep();
  Task<std::shared_ptr<const BuildLog>> log_of(std::string build_id);

 private:
  struct Job;

  Task<Result<std::string>> directory_of(Job& job, std::string reference);
  BuilderRequest clean_up_request() const;
  BuilderRequest request_for(const Job& job) const;
  Task<> run(std::shared_ptr<Job> job);
  Task<> save_log(Job& job);
  Task<> keep_log_saved(Job& job);
  Task<Result<>> attempt(Job& job);
  Task<Result<SandboxRecord>> warm_up(std::string template_id, std::string build_id);
  Task<> clean_up_after_builder();
  Task<> keep_swept();

  BuildOptions options_;
  Catalog& catalog_;
  Fleet& fleet_;
  FleetParts parts_;
  Throttle turns_;
  std::map<std::string, std::shared_ptr<Job>> jobs_;                  // by build
  std::pair<std::string, std::shared_ptr<const BuildLog>> last_log_;  // cached, since clients read it a page at a time
  TaskGroup running_;
  TaskGroup upkeep_;
};

}  // namespace envd::bridge
