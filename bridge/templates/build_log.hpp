// A build's log. Clients page through it by offset, so entries are only ever appended.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rpc/json_object.hpp"

namespace envd::bridge {

struct LogEntry {
  // From a JSON object with these keys. The time is now, unless it has a `timestamp`.
  static Result<LogEntry> parse(std::string_view line);
  void describe(Fields& f) {
    f.add("timestamp", time).required("level", level).add("step", step).required("message", message);
  }

  Timestamp time;
  std::string level;
  std::string step;  // "base", "finalize", or a number from 1
  std::string message;
};

// 0 for debug, up to 3 for error.
Result<int> severity(std::string_view level);

class BuildLog {
 public:
  // These two block. A file that cannot be read is an empty log.
  static BuildLog load(const std::string& path);
  Result<> save(const std::string& path) const;

  // Past the size limit, only errors are kept.
  void add(const LogEntry& entry);
  // Adds an error entry, and returns its message, which names the step.
  std::string add_failure(std::string_view cause, const std::string& step);
  const std::vector<LogEntry>& entries() const { return entries_; }

 private:
  std::vector<LogEntry> entries_;
  std::size_t bytes_ = 0;
};

}  // namespace envd::bridge
