// The starts and ends of commands, until the host fetches them for the sandbox's log.
#pragma once

#include <deque>

#include "process/spec.hpp"

namespace envd::process {

struct Journal {
  static constexpr std::size_t capacity = 1024;

  struct Entry {
    TimePoint time;
    std::string program;
    std::string user;
    pid_t pid = 0;  // 0 if it could not start
    std::optional<Ending> ending;

    void describe(Fields& f) {
      f.add(1, "time", time).bytes(2, "program", program).bytes(3, "user", user).add(4, "pid", pid);
      f.add(5, "ending", ending);
    }
  };

  // When it is full, the oldest entry goes.
  void add(Entry entry) {
    entries.push_back(std::move(entry));
    if (entries.size() <= capacity) return;
    entries.pop_front();
    ++dropped;
  }

  std::deque<Entry> entries;
  std::int64_t dropped = 0;
};

}  // namespace envd::process
