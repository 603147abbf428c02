#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "process/cgroup_tree.hpp"
#include "process/command.hpp"
#include "process/journal.hpp"

namespace envd::process {

struct SupervisorLimits {
  std::size_t live_commands = 4096;
  std::size_t ended_commands = 1024;
  Duration ended_time = 10min;
  OutputLimits output;
};

// Starts commands, and tracks the live ones and, for a while, the ended ones. Loop thread only.
class Supervisor {
 public:
  struct State {
    std::uint64_t last_serial = 0;
    bool has_confined_any = false;
    Leftovers::State leftovers;
    std::vector<Command::State> commands, forgotten;
    std::vector<Journal::Entry> journal;
    void describe(Fields& f) {
      f.add(1, "last_serial", last_serial).add(2, "has_confined_any", has_confined_any).add(3, "leftovers", leftovers);
      f.add(4, "commands", commands).add(5, "forgotten", forgotten).add(6, "journal", journal);
    }
  };
  using Adopted = std::map<std::uint64_t, std::shared_ptr<Command>>;  // by serial

  explicit Supervisor(SupervisorLimits limits);
  Result<State> save() const;
  // Restores the state after an upgrade. Call it before the loop next runs.
  Adopted adopt(State state);

  // Without a root, commands get no cgroups.
  CgroupTree cgroups;
  SeccompProfiles seccomp;
  Scope timeout_scope = Scope::group;
  Journal journal;

  // Returns the command at once; attach any reader, then await until_started(). It starts even if that is never
  // awaited. A request_id that is still known returns the existing command, and starts nothing.
  Result<std::shared_ptr<Command>> start(CommandSpec spec);

  // The newest running command that matches; failing that, with `or_ended`, the one that ended last.
  std::shared_ptr<Command> find(const std::function<bool(const Command&)>& matches, bool or_ended) const;
  // Oldest first.
  std::vector<std::shared_ptr<Command>> running() const;
  bool is_busy() const { return !live_.empty(); }

  // While the workload's cgroups are frozen, starts wait here; a child would hang before exec with our descriptors.
  void set_frozen(bool frozen);
  // Whether the process is in a command with limits or a seccomp profile. True if that cannot be determined.
  bool is_confined(pid_t pid) const;
  // Sends every command SIGTERM, or SIGHUP on a terminal, and after `grace` kills the processes that remain, even if
  // their leaders have exited.
  Task<> stop_all(Duration grace);

 private:
  Task<> supervise(std::shared_ptr<Command> command, CommandSpec spec, Filters filters);
  Task<Result<>> launch(Command& command, CommandSpec spec, Filters filters);
  Task<> resume(std::shared_ptr<Command> command);
  Task<> run_to_completion(std::list<std::shared_ptr<Command>>::iterator place);
  void forget_oldest();
  Task<> until_thawed();
  void remember(std::shared_ptr<Command> command);
  Task<> forget_when_old();

  SupervisorLimits limits_;
  Reaper reaper_;
  Leftovers leftovers_;
  std::shared_ptr<OutputBudget> budget_;
  Charge output_reserve_;                     // reserved permanently, so other charges cannot crowd out output
  std::list<std::shared_ptr<Command>> live_;  // oldest first, like ended_
  std::list<std::shared_ptr<Command>> ended_;
  std::vector<std::weak_ptr<Command>> forgotten_;  // evicted, but still held by a reader or a context
  std::uint64_t last_serial_ = 0;
  bool has_confined_any_ = false;
  bool frozen_ = false;
  Event thawed_;
  TaskGroup supervising_;
  TaskGroup forgetting_;
};

}  // namespace envd::process
