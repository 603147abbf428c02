#pragma once

#include <memory>
#include <optional>
#include <string>

#include "code/language.hpp"
#include "code/run.hpp"
#include "code/saved.hpp"
#include "process/supervisor.hpp"

namespace envd::code {

// One interpreter, running as an ordinary command. Destroying the Driver kills it. Run one of its tasks at a time, and
// cancel one only if the Driver is destroyed too.
class Driver {
 public:
  struct Outcome {
    bool began = false;            // if not, the interpreter was dead already, and the cell may be given to another
    std::optional<int> exit_code;  // nothing if the interpreter has ended
  };

  // `spec` sets the user, the directory and the limits; the program is filled in here.
  static Result<std::shared_ptr<Driver>> launch(process::Supervisor& supervisor, const Language& language,
                                                process::CommandSpec spec);
  Driver(Language language, std::shared_ptr<process::Command> command, Fd channel);
  Driver(const Language& language, std::shared_ptr<process::Command> command, const SavedDriver& saved);
  Result<SavedDriver> save() const;
  // Whether a cell was running at an upgrade. If so, `execute` continues that cell, and takes no request.
  bool has_adopted_cell() const { return adopted_cell_.has_value(); }
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver();

  Task<Result<>> until_ready();
  // Adds the cell's output and results to `run`, and interrupts the cell when `run` is interrupted.
  Task<Outcome> execute(std::string request, Run& run);

  // Kills the interpreter, with its process group. A run reports the first reason given.
  void stop(RunError reason);
  Task<> until_ended();
  // Call this and `own_exit_code` only after the interpreter has ended.
  RunError cause_of_end() const;
  // The interpreter's exit code, or nullopt if a signal killed it.
  std::optional<int> own_exit_code() const;

 private:
  class Forwarder;

  Task<> close_channel_at_end();
  // Returns nullopt at EOF on the channel.
  Task<std::optional<std::string>> next_message();
  Task<> exchange_messages(std::string request, Run& run, Forwarder& output, Outcome& outcome);
  Task<> enforce_interrupt(Run& run, const Outcome& outcome);

  Language language_;
  std::shared_ptr<process::Command> command_;
  Stream channel_;
  std::string received_;
  bool is_ready_ = false;
  bool is_dropping_message_ = false;
  const Forwarder* forwarder_ = nullptr;  // of a cell that has begun
  std::optional<CellProgress> adopted_cell_;
  Event began_;
  std::optional<RunError> stop_reason_;
  TaskGroup watching_;
};

}  // namespace envd::code
