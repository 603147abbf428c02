// The program that makes a template's files: `envd-template job`. docs/builds.md has the contract.
#pragma once

#include <functional>
#include <string>

#include "base/task.hpp"
#include "bridge/templates/build_log.hpp"
#include "rpc/messages/launcher.hpp"

namespace envd::bridge {

struct Recipe {
  std::string json;           // as the builder reads it
  std::string from_template;  // empty if it starts from an image
  std::string username;       // at the image's registry
  std::string password;
};

struct BuilderJob {
  std::vector<std::string> egress_flags;
  std::string egress_proxy;
  std::string team;
  std::string output;
  std::string uploads;  // a path prefix, to which a file's hash is appended
  std::string base_directory;
  std::string source_directory;
  MachineSize size;
  std::int64_t min_free_mb = 0;
  std::int64_t ready_timeout = 0;
  Recipe recipe;

  void describe(Fields& f) {
    f.add("egressFlags", egress_flags).add("egressProxy", egress_proxy).add("teamID", team).add("output", output);
    f.add("uploads", uploads).add("baseDirectory", base_directory).add("fromDirectory", source_directory);
    size.describe(f);
    f.add("minFreeDiskMb", min_free_mb).add("readyTimeout", ready_timeout);
    f.add("username", recipe.username).add("password", recipe.password).raw("recipe", recipe.json);
  }
};

struct BuilderRequest {
  std::string directory;
  std::string launcher;
  std::string bridge;
  std::optional<BuilderJob> job;  // not set for the `sweep` verb

  void describe(Fields& f) {
    f.add("directory", directory).add("launcher", launcher).add("bridge", bridge);
    if (job) job->describe(f);
  }
};

// Runs `PROGRAM VERB` with the request on stdin. Once `cancellation` has ended, the program is told to stop and given
// time to clean up. A failure's message is the last error that it reported.
Task<Result<>> run_builder(std::string program, std::string verb, std::string request,
                           std::function<void(const LogEntry&)> on_entry, Task<> cancellation);

}  // namespace envd::bridge
