// Child processes of the host-side programs. The agent spawns its commands with process/ instead.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/result.hpp"
#include "base/task.hpp"

namespace envd {

// For exec: a null-terminated array of pointers into `strings`.
std::vector<char*> c_strings(const std::vector<std::string>& strings);

// Reads "cmdline" or "environ" in /proc/self: the values this process started with, ignoring later changes.
Result<std::vector<std::string>> read_process_strings(std::string_view file);

// Starts `program`, found on PATH, in a session of its own. `descriptors` become its 0, 1, 2 and so on, so none may be
// lower than its new number. Blocks until the program has been executed.
Result<pid_t> start_child(const std::string& program, const std::vector<std::string>& argv, char* const* environment,
                          std::span<const int> descriptors);

// A process that has not been reaped, so that its id still names its group. Destroying it kills the group.
class Child {
 public:
  explicit Child(pid_t pid) : pid_(pid) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  void kill() const;
  Task<> exited() const;
  // Returns the wait status. The process must have exited.
  int reap();
  // Gives up ownership without killing the process. The caller must reap it.
  pid_t release() { return std::exchange(pid_, 0); }

 private:
  pid_t pid_;
};

}  // namespace envd
