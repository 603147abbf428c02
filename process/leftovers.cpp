#include "process/leftovers.hpp"

#include <algorithm>

#include "base/handover.hpp"

namespace envd::process {

Task<> Leftovers::discard(std::shared_ptr<Stream> pipe) {
  pipes_.insert(pipe);
  co_await pipe->discard_all();
  pipes_.erase(pipe);
}

Task<> Leftovers::remove(std::shared_ptr<Cgroup> cgroup) {
  cgroups_.insert(cgroup);
  co_await Cgroup::remove_when_empty(cgroup);
  cgroups_.erase(cgroup);
}

std::shared_ptr<Cgroup> Leftovers::find_cgroup(std::string_view path) const {
  const auto found = std::ranges::find(cgroups_, path, &Cgroup::path);
  return found == cgroups_.end() ? nullptr : *found;
}

Leftovers::State Leftovers::save() const {
  State state;
  for (const auto& pipe : pipes_) state.pipes.push_back(handover::keep(pipe->fd()));
  for (const auto& cgroup : cgroups_) state.cgroups.push_back(cgroup->save());
  return state;
}

void Leftovers::adopt(const State& state) {
  for (const int pipe : state.pipes) discard_until_closed(std::make_shared<Stream>(handover::take(pipe)));
  for (const Cgroup::State& cgroup : state.cgroups) remove_when_empty(std::make_shared<Cgroup>(cgroup));
}

}  // namespace envd::process
