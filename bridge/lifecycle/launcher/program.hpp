#pragma once

#include <string>

#include "base/fd.hpp"
#include "base/task.hpp"
#include "base/time.hpp"

namespace envd::bridge {

struct ProgramOutput {
  int wait_status = 0;
  std::string out;
  std::string err;  // only the tail of stderr
};

// Runs a program with one argument and no shell, in its own session. Returns when it exits, even if a daemon that it
// started still holds its output pipes. Its process group is killed after `limit`, on too much output, when
// `interruption` ends, or on cancellation.
Task<Result<ProgramOutput>> run_program(std::string program, std::string argument, Fd input, Duration limit,
                                        Task<> interruption);

}  // namespace envd::bridge
