#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "code/driver.hpp"

namespace envd::code {

struct ContextSpec {
  Language language;
  std::string name;  // or empty
  bool is_default = false;
  std::string user;
  std::string cwd;
  // Serialises the request that created the context, for an upgrade of the agent.
  std::function<std::string()> save_request;
  // Called for each new interpreter, so that it gets the current environment.
  std::function<Result<process::CommandSpec>()> describe_command;
};

// Interpreter state that cells share. Runs cells one at a time, in order of arrival, and starts an interpreter whenever
// it has none. Use it only on the loop thread.
class Context {
 public:
  Context(process::Supervisor& supervisor, ContextSpec spec);
  // In saved.cpp.
  Context(process::Supervisor& supervisor, ContextSpec spec, const SavedContext& saved,
          const process::Supervisor::Adopted& commands);
  Result<SavedContext> save() const;

  const std::string& id() const { return id_; }
  const ContextSpec& spec() const { return spec_; }

  // Whether an interpreter has ever been ready in it.
  bool has_started() const { return has_started_; }

  // Starts the interpreter ahead of the first cell.
  Task<Result<>> warm_up();
  // Returns once the run has ended. Do not cancel it: abandon the run instead.
  Task<> execute(Cell cell, std::shared_ptr<Run> run);
  // Interrupts the running cell, if there is one.
  void interrupt();
  // Both end the running cell. Queued cells run after `restart`, and fail after `close`.
  Task<> restart();
  Task<> close();

 private:
  Task<Result<std::shared_ptr<Driver>>> ready_driver();
  Task<RunEnd> execute_in_turn(const Cell& cell, Run& run);
  Task<> stop(RunError reason);

  process::Supervisor& supervisor_;
  ContextSpec spec_;
  std::string id_;
  Mutex turn_;
  std::shared_ptr<Driver> driver_;
  std::list<std::pair<const Cell*, std::shared_ptr<Run>>> queue_;  // the current one too
  std::shared_ptr<Run> current_;
  int count_ = 0;
  std::string untold_loss_;  // why the state was lost, if no client has been sent that yet
  bool has_started_ = false;
  bool closed_ = false;
};

}  // namespace envd::code
