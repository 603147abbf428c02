// The response of POST /journal: command events that no caller has acknowledged yet. It holds no arguments, environment
// variables or output.
#pragma once

#include "base/fields.hpp"

namespace envd::msg {

struct JournalEntry {
  std::int64_t age_micros = 0;  // relative, since the guest's clock may be wrong
  std::string event;            // "started", "ended" or "failed"
  std::string program;
  std::string user;
  std::int32_t pid = 0;
  // Set only for "ended".
  std::int64_t duration_micros = 0;
  std::int32_t exit_code = 0;  // -1 after a signal
  std::int32_t signal = 0;
  bool timed_out = false;
  bool oom_killed = false;

  void describe(Fields& f) {
    f.add(1, "ageMicros", age_micros).add(2, "event", event).add(3, "program", program).add(4, "user", user);
    f.add(5, "pid", pid).add(6, "durationMicros", duration_micros).add(7, "exitCode", exit_code);
    f.add(8, "signal", signal).add(9, "timedOut", timed_out).add(10, "oomKilled", oom_killed);
  }
};

struct Journal {
  std::vector<JournalEntry> entries;  // oldest first
  std::int64_t dropped = 0;           // earlier entries dropped because the journal was full
  std::string receipt;                // send this in the next request to acknowledge these entries
  bool is_busy = false;               // a command is running

  void describe(Fields& f) {
    f.add(1, "entries", entries).add(2, "dropped", dropped).add(3, "receipt", receipt).add(4, "busy", is_busy);
  }
};

}  // namespace envd::msg
