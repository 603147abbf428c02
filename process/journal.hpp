// The starts and ends of commands, until the host fetches them for the sandbox's log.
#pragma once

#include <algorithm>
#include <deque>

#include "process/spec.hpp"

namespace envd::process {

struct Journal {
  static constexpr std::size_t capacity = 1024;

  struct Entry {
    TimePoint time;  // unique among entries
    std::string program;
    std::string user;
    pid_t pid = 0;  // 0 if it could not start
    std::optional<Ending> ending;
    std::int64_t dropped_before = 0;

    void describe(Fields& f) {
      f.add(1, "time", time).bytes(2, "program", program).bytes(3, "user", user).add(4, "pid", pid);
      f.add(5, "ending", ending).add(6, "dropped_before", dropped_before);
    }
  };

  // Drops the oldest entry when full.
  void add(Entry entry) {
    if (!entries.empty()) entry.time = std::max(entry.time, entries.back().time + 1ns);
    entries.push_back(std::move(entry));
    if (entries.size() <= capacity) return;
    entries[1].dropped_before = entries[0].dropped_before + 1;
    entries.pop_front();
  }

  // Removes the entry with that time, if there is one, and all before it.
  void confirm(TimePoint time) {
    const auto last = std::ranges::find(entries, time, &Entry::time);
    if (last != entries.end()) entries.erase(entries.begin(), last + 1);
  }

  std::deque<Entry> entries;
};

}  // namespace envd::process
