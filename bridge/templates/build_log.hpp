// What a build has said. Callers page through it by position, so entries are only ever appended.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rpc/json_object.hpp"

namespace envd::bridge {

struct LogEntry {
  // From a JSON object with these keys. The time is now, unless it has a `timestamp`.
  static Result<LogEntry> parse(std::string_view line);
  void write(JsonWriter& json) const;

  Timestamp time;
  std::string level;
  std::string step;  // "base", "finalize", or a number from 1
  std::string message;
};

// 0 for debug, up to 3 for error.
Result<int> severity(std::string_view level);

class BuildLog {
 public:
  static BuildLog from_file(std::string_view text);
  std::string to_file() const;

  // Past the bound, only errors are kept.
  void add(LogEntry entry);
  const std::vector<LogEntry>& entries() const { return entries_; }

 private:
  std::vector<LogEntry> entries_;
  std::size_t bytes_ = 0;
};

}  // namespace envd::bridge
