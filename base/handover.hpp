// Support for carrying the agent's state across an exec of another binary. See docs/upgrades.md.
//
// Each component has a plain `State`, a `save` that changes nothing, and a way to be made from that State. A newer or
// an older binary reads it, so add fields and renumber none. `save` fails while the component is at a point that its
// State cannot describe, and is tried again. Loop thread only, unless noted.
#pragma once

#include <mutex>
#include <vector>

#include "base/fd.hpp"
#include "base/fields.hpp"
#include "base/task.hpp"

namespace envd::handover {

// While pausing, components start no new work that cannot be saved. Any thread may call is_pausing.
bool is_pausing();
void set_pausing(bool is_on);
Task<> until_pausing();
Task<> until_unpaused();

// The error for a `save` that cannot be done yet. `what` is the reason, such as "a command is starting".
Error busy(std::string_view what);

// One attempt at saving. It lasts until the exec, or until the attempt is given up.
class Attempt {
 public:
  Attempt();
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt();

  std::vector<int> descriptors;
  std::vector<std::unique_lock<std::mutex>> locks;
};

// For `save`: keeps the descriptor open across the exec. Returns its number, and passes -1 through.
int keep(int fd);
// For `save`: holds the lock until the attempt ends, so that no other thread changes what has been saved.
void hold(std::unique_lock<std::mutex> lock);

// In the new binary: owns the inherited descriptors. The destructor closes those that take() has not claimed.
class Inheritance {
 public:
  explicit Inheritance(const std::vector<int>& descriptors);
  Inheritance(const Inheritance&) = delete;
  Inheritance& operator=(const Inheritance&) = delete;
  ~Inheritance();
};

// Claims an inherited descriptor. Returns an empty Fd for -1.
Fd take(int number);

struct SavedError {
  static SavedError of(const Error& error) { return {error.code, error.os_error, error.status, error.message}; }
  Error restore() const { return Error(code, message, os_error).with_status(status); }

  Code code = Code::internal;
  int os_error = 0;
  int status = 0;
  std::string message;
  void describe(Fields& f) {
    f.number(1, "code", code).add(2, "os_error", os_error).add(3, "status", status).bytes(4, "message", message);
  }
};

}  // namespace envd::handover
