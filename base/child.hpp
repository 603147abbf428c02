// Children of the host's programs. The agent's commands have machinery of their own, in process/.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/result.hpp"
#include "base/task.hpp"

namespace envd {

// For exec: pointers into `strings`, and a null one.
std::vector<char*> c_strings(const std::vector<std::string>& strings);

// "cmdline" or "environ" in /proc/self: as this process was started, whatever it has changed since.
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
  // Gives the wait status of one that has exited.
  int reap();
  // Lets it run on. The caller is to reap it.
  pid_t release() { return std::exchange(pid_, 0); }

 private:
  pid_t pid_;
};

}  // namespace envd
