#pragma once

#include <string>

#include "base/fd.hpp"
#include "base/task.hpp"
#include "base/time.hpp"

namespace envd::bridge {

struct ProgramOutput {
  int wait_status = 0;
  std::string out;
  std::string err;  // only its end
};

// Runs a program with one argument and no shell, in a session of its own. It is done when it exits, even if a daemon
// that it started still holds its output. Its group is killed at `limit`, on too much output, at the end of
// `interruption`, or when cancelled.
Task<Result<ProgramOutput>> run_program(std::string program, std::string argument, Fd input, Duration limit,
                                        Task<> interruption);

}  // namespace envd::bridge
