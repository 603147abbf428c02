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
#include "process/leftovers.hpp"
#include "process/output.hpp"
#include "process/output_pipe.hpp"
#include "process/reaper.hpp"
#include "process/seccomp.hpp"
#include "process/spec.hpp"

namespace envd::process {

// One command, from before its process exists until its record is dropped after the end. It outlives any request.
//
// It goes from starting to running (or fails to start), then exits, and ends once its output has settled.
class Command {
 public:
  struct State {
    std::uint64_t serial = 0;
    Invocation invocation;
    std::optional<std::string> tag;
    std::string request_id, fingerprint, user_name;
    bool has_terminal = false;
    pid_t pid = 0;
    TimePoint since, deadline;
    std::optional<Ending> exit, ending;
    int out = -1, err = -1, in = -1;
    std::vector<Input::Receipt> receipts;
    OutputLog::State output;
    std::optional<Cgroup::State> cgroup;
    std::string cgroup_after_end;
    void describe(Fields& f) {
      f.add(1, "serial", serial)
          .add(2, "invocation", invocation)
          .bytes(3, "tag", tag)
          .bytes(4, "request_id", request_id);
      f.bytes(5, "fingerprint", fingerprint).bytes(6, "user_name", user_name).add(7, "has_terminal", has_terminal);
      f.add(8, "pid", pid).add(9, "since", since).add(10, "deadline", deadline).add(11, "exit", exit);
      f.add(12, "ending", ending)
          .add(13, "out", out)
          .add(14, "err", err)
          .add(15, "in", in)
          .add(16, "receipts", receipts);
      f.add(17, "output", output).add(18, "cgroup", cgroup).bytes(19, "cgroup_after_end", cgroup_after_end);
    }
  };

  Command(const CommandSpec& spec, std::uint64_t serial, std::shared_ptr<OutputBudget> budget, Leftovers& leftovers);
  Command(State state, std::shared_ptr<OutputBudget> budget, Leftovers& leftovers, Reaper& reaper);
  Result<State> save() const;
  // Unique among commands, unlike the pid.
  std::uint64_t serial() const { return serial_; }

  // Returns the error if the command could not start. The methods below require a command that started.
  Task<Result<>> until_started();
  Task<Ending> until_ended();
  bool is_running() const { return phase_ == Phase::running || phase_ == Phase::exited; }
  const std::optional<Ending>& ending() const { return ending_; }

  pid_t pid() const { return pid_; }
  const Invocation& invocation() const { return invocation_; }  // cleared when the command ends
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
  // After the command has ended, only Scope::tree signals anything, and only while has_survivors().
  Result<> signal(int number, Scope scope);
  // Kills the process group. A command that is still starting is killed as soon as its process exists.
  void kill();
  // Whether the command has ended and left processes in its cgroup. Without a cgroup they cannot be identified.
  bool has_survivors() const;

 private:
  friend class Supervisor;
  enum class Phase { starting, failed, running, exited, ended };
  struct Source {
    std::shared_ptr<OutputPipe> stream;  // null once it has ended
    Channel channel = Channel::out;
  };

  Task<Result<>> launch(CommandSpec spec, Filters filters, std::string cgroup_path, std::shared_ptr<Child> child);
  void fail_to_start(Error error);
  Task<> run(Scope timeout_scope);
  void open_streams(Fd out, Fd err, Fd in);

  Transfer read_from(Source& source);
  Task<> pump(Source& source);
  Task<> until_killed();
  Task<> until_killed_or_deadline(TimePoint deadline);
  Task<> until_reaped();
  Task<> until_exited();
  Task<> let_output_settle();
  void signal_group(int number);
  bool is_pid_reused() const;
  void release_cgroup();
  void set_phase(Phase phase);

  Leftovers& leftovers_;
  std::uint64_t serial_;
  Invocation invocation_;
  Charge invocation_charge_;
  std::optional<std::string> tag_;
  std::string request_id_;
  std::string fingerprint_;
  std::string user_name_;
  bool has_terminal_;
  TimePoint deadline_;

  Phase phase_ = Phase::starting;
  bool is_killed_ = false;
  Event changed_;
  std::optional<Error> failure_;
  std::optional<Ending> exit_;  // the exit status, held while the output settles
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
