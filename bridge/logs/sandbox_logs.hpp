// What each sandbox has done, for its owner to read. A log outlasts its sandbox, and is DIRECTORY/ID.TEAM.jsonl.
#pragma once

#include <list>
#include <map>
#include <set>

#include "base/task_group.hpp"
#include "bridge/guest/endpoint.hpp"

namespace envd::bridge {

struct SandboxLogEntry {
  Timestamp time;
  std::string level;
  std::string logger;  // "lifecycle", "process" or "egress"
  std::string message;
  StringMap fields;

  void describe(Fields& f) {
    f.add(1, "timestamp", time).add(2, "level", level).add(3, "logger", logger).add(4, "message", message);
    f.add(5, "fields", fields);
  }
};

// A log that exceeds `largest_log` loses its older half. The least recently written log is deleted when the total
// exceeds the limit, or after seven days. Lines are written in batches, without fsync.
class SandboxLogs {
 public:
  static constexpr std::size_t largest_log = 256 << 10;

  // Until `open`, logs are kept in memory.
  explicit SandboxLogs(std::size_t limit) : limit_(limit) {}
  // Blocks.
  Result<> open(std::string directory);

  void add(const Endpoint& sandbox, const SandboxLogEntry& entry);
  bool has(std::string_view sandbox_id) const { return by_id_.contains(sandbox_id); }
  // Oldest first. `not_found` unless there is a log that the team may see.
  Task<Result<std::vector<SandboxLogEntry>>> read(std::string sandbox_id, std::string team);

  // Flushes pending lines, and writes no more until `resume`, so that another process can take over the files.
  Task<> suspend();
  void resume();

 private:
  struct Log {
    std::string sandbox_id;
    std::string team;
    std::int64_t written_at = 0;  // in Unix seconds
    std::size_t size = 0;
    std::string unwritten;  // the whole log, if there is no directory
  };
  using Logs = std::list<Log>;

  std::string path_of(const Log& log) const;
  void set_size(Log& log, std::size_t size);
  void drop(Logs::iterator log);
  void drop_old();
  void write_soon();
  Task<> keep_writing();
  Task<> flush();

  std::size_t limit_;
  std::string directory_;
  Logs logs_;  // by the time of their last line
  std::map<std::string, Logs::iterator, std::less<>> by_id_;
  std::size_t bytes_ = 0;
  std::set<std::string> unwritten_ids_;
  std::vector<std::string> paths_to_remove_;
  bool is_suspended_ = false;
  Mutex writing_;
  TaskGroup writer_;
};

}  // namespace envd::bridge
