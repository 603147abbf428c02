#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "base/budget.hpp"
#include "base/stream.hpp"
#include "base/task_group.hpp"
#include "process/cgroup.hpp"
#include "process/input.hpp"
#include "process/output.hpp"
#include "process/output_pipe.hpp"
#include "process/reaper.hpp"
#include "process/seccomp.hpp"
#include "process/spec.hpp"

namespace envd::process {

// One command, from before its process exists until nobody remembers it. It outlives any request.
//
// It goes from starting to running (or fails to start), then exits, and ends once its output has settled.
class Command {
 public:
  Command(const CommandSpec& spec, std::shared_ptr<OutputBudget> budget);

  // Gives the reason if it could not start. What follows is for a command that did.
  Task<Result<>> until_started();
  Task<Ending> until_ended();
  bool is_running() const { return state_ == State::running || state_ == State::exited; }
  const std::optional<Ending>& ending() const { return ending_; }

  pid_t pid() const { return pid_; }
  const Invocation& invocation() const { return invocation_; }  // forgotten at the end
  const std::optional<std::string>& tag() const { return tag_; }
  const std::string& request_id() const { return request_id_; }
  const std::string& user_name() const { return user_name_; }
  Duration age() const { return Clock::now() - since_; }  // while it runs
  bool has_terminal() const { return has_terminal_; }

  // A reader may attach before the start, and then misses nothing.
  Output& output() { return output_; }
  // Moves into the output all that the command has written so far, however slow the readers.
  void read_pending_output();

  // To stdin or the terminal. A write that is blocked fails when the command exits.
  Task<Result<>> write_input(std::string_view bytes, std::string_view request_id = {});
  Result<> close_stdin();
  Result<> resize(pty::Size size);
  // After the end, only Scope::tree reaches anyone, and only while has_survivors().
  Result<> signal(int number, Scope scope);
  // Kills its group; or, if it is still starting, sees that it does not run on.
  void kill();
  // Whether it has ended and left processes in its cgroup. Without one, nothing tells them from strangers.
  bool has_survivors() const;

 private:
  friend class Supervisor;
  enum class State { starting, failed, running, exited, ended };
  struct Source {
    std::shared_ptr<OutputPipe> stream;  // null once it has ended
    Channel channel = Channel::out;
  };

  Task<Result<>> launch(CommandSpec spec, Filters filters, std::string cgroup_path, std::shared_ptr<Child> child);
  void fail_to_start(Error error);
  Task<> run(TimePoint deadline, Scope timeout_scope);

  Transfer read_from(Source& source);
  Task<> pump(Source& source);
  Task<> until_killed();
  Task<> until_called_off(TimePoint deadline);
  Task<> until_reaped();
  Task<> until_exited();
  Task<> let_output_settle();
  void signal_group(int number);
  bool has_lost_its_number() const;
  void release_cgroup();
  void set_state(State state);

  Invocation invocation_;
  Charge invocation_charge_;
  std::optional<std::string> tag_;
  std::string request_id_;
  std::string fingerprint_;
  std::string user_name_;
  bool has_terminal_;

  State state_ = State::starting;
  bool is_killed_ = false;
  Event changed_;
  std::optional<Error> failure_;
  std::optional<Ending> ending_;
  TimePoint since_ = Clock::now();  // when it started, and later when it ended
  pid_t pid_ = 0;
  std::shared_ptr<Child> child_;
  std::shared_ptr<Cgroup> cgroup_;
  std::weak_ptr<Cgroup> cgroup_after_end_;  // until it is removed

  Input input_;
  std::array<Source, 2> sources_;
  TimePoint last_output_;
  Output output_;
};

}  // namespace envd::process
