#pragma once

#include <memory>
#include <optional>
#include <string>

#include "code/language.hpp"
#include "code/run.hpp"
#include "code/saved.hpp"
#include "process/supervisor.hpp"

namespace envd::code {

// One interpreter, running as an ordinary command. Destroying it kills that. One of its tasks runs at a time, and is
// not to be cancelled unless the Driver goes too.
class Driver {
 public:
  struct Outcome {
    bool began = false;            // if not, the interpreter was dead already, and the cell may be given to another
    std::optional<int> exit_code;  // nothing if the interpreter has ended
  };

  // `spec` says as whom, where and within what limits; the program is filled in here.
  static Result<std::shared_ptr<Driver>> launch(process::Supervisor& supervisor, const Language& language,
                                                process::CommandSpec spec);
  Driver(Language language, std::shared_ptr<process::Command> command, Fd channel);
  Driver(const Language& language, std::shared_ptr<process::Command> command, const SavedDriver& saved);
  Result<SavedDriver> save() const;
  // If so, `execute` goes on with that cell, and takes no request.
  bool has_adopted_cell() const { return adopted_cell_.has_value(); }
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver();

  Task<Result<>> until_ready();
  // Adds all that the cell does to `run`, and heeds its interrupt.
  Task<Outcome> execute(std::string request, Run& run);

  // Kills the interpreter, with its process group. The first reason given is the one that a run will tell.
  void stop(RunError reason);
  Task<> until_ended();
  // These two once it has ended.
  RunError cause_of_end() const;
  // What a shell would give as its status, if it ended of its own accord.
  std::optional<int> own_exit_code() const;

 private:
  class Forwarder;

  Task<> close_channel_at_end();
  // Nothing at the end of the channel.
  Task<std::optional<std::string>> next_message();
  Task<> converse(std::string request, Run& run, Forwarder& output, Outcome& outcome);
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
