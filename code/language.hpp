// The languages, and the protocol between the agent and a driver. No I/O.
//
// A driver starts with its own source on descriptor 4 and a socket on 3. Its stdout and stderr are the code's alone, so
// nothing printed can pass for a message. It sends lines of ASCII:
//
//   ready               once
//   unavailable ADVICE  instead of ready: the image lacks something, and ADVICE says what to install
//   began               it has read a cell, and from now on SIGINT interrupts that
//   {...}               a result or an error, as /execute answers it
//   done CODE           all of the cell's output is written; CODE is a shell's exit code
//
// Bash is sent shell commands. Other drivers are sent "COUNT SIZE SIZE...\n", then the code and each NAME=value, with
// those lengths.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "base/time.hpp"
#include "process/spec.hpp"

namespace envd::code {

struct Cell {
  std::string code;
  process::Environment env;  // for this run alone
};

struct Language {
  enum class Kind { interpreter, shell, jupyter_kernel };

  std::string name;
  std::vector<std::string> command;
  std::string_view driver;
  // The notice is written before each SIGINT, and the delay is the wait between the two. Bash may drop a line of the
  // request at a signal, so it gets that line again. Node cannot take a signal at every moment, and driver.cjs relies
  // on the delay.
  std::string_view interrupt_notice;
  Duration signal_delay{};
  Kind kind = Kind::interpreter;

  bool is_shell() const { return kind == Kind::shell; }
  // Refuses a cell that cannot be passed to the interpreter.
  Result<> check(const Cell& cell) const;
  std::string request(const Cell& cell, int count) const;
};

// Finds a language by name or alias, ignoring case. An empty name is Python; an unknown one is taken for a Jupyter
// kernel.
Result<Language> find_language(std::string_view name);

}  // namespace envd::code
