// One command's cgroup (version 2).
#pragma once

#include <memory>
#include <string>

#include "base/fd.hpp"
#include "base/handover.hpp"
#include "base/task.hpp"
#include "process/spec.hpp"

namespace envd::process {

class Cgroup {
 public:
  struct State {
    std::string path;
    int directory = -1;
    void describe(Fields& f) { f.bytes(1, "path", path).add(2, "directory", directory); }
  };

  // Blocks, as mkdir takes the kernel's global cgroup lock.
  static Result<Cgroup> create(std::string path, const Limits& limits);
  explicit Cgroup(const State& state) : Cgroup(state.path, handover::take(state.directory)) {}
  State save() const { return {path_, handover::keep(directory())}; }

  const std::string& path() const { return path_; }
  int directory() const { return directory_.get(); }
  bool is_populated() const;
  // Signals every process in the cgroup, whatever its session or group. False if they could not be listed.
  bool signal_all(int signal) const;
  // Adds the cgroup's statistics: resource usage, including processes never waited for, and any OOM kill.
  void account(Ending& ending) const;
  // Background children may outlive the command, so this waits for the last of them.
  static Task<> remove_when_empty(std::shared_ptr<Cgroup> cgroup);

 private:
  Cgroup(std::string path, Fd directory) : path_(std::move(path)), directory_(std::move(directory)) {}

  std::string path_;
  Fd directory_;
};

// Removes a cgroup and those below it. False if a process is left in any. Blocks.
bool remove_cgroup(const std::string& path);

}  // namespace envd::process
