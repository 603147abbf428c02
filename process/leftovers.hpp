// Resources that outlive a command because of its background children: pipes to drain, and cgroups to remove.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "base/stream.hpp"
#include "base/task_group.hpp"
#include "process/cgroup.hpp"

namespace envd::process {

class Leftovers {
 public:
  struct State {
    std::vector<int> pipes;
    std::vector<Cgroup::State> cgroups;
    void describe(Fields& f) { f.add(1, "pipes", pipes).add(2, "cgroups", cgroups); }
  };

  // Background children must neither block nor get SIGPIPE.
  void discard_until_closed(std::shared_ptr<Stream> pipe) { tasks_.spawn(discard(std::move(pipe))); }
  void remove_when_empty(std::shared_ptr<Cgroup> cgroup) { tasks_.spawn(remove(std::move(cgroup))); }
  // Null once it has been removed.
  std::shared_ptr<Cgroup> find_cgroup(std::string_view path) const;

  State save() const;
  void adopt(const State& state);

 private:
  Task<> discard(std::shared_ptr<Stream> pipe);
  Task<> remove(std::shared_ptr<Cgroup> cgroup);

  std::set<std::shared_ptr<Stream>> pipes_;
  std::set<std::shared_ptr<Cgroup>> cgroups_;
  TaskGroup tasks_;
};

}  // namespace envd::process
