// Which names have changed on the host, from inotify. What is watched may be cached for long in the guest.
#pragma once

#include <set>
#include <unordered_map>

#include "bridge/mounts/worker/nodes.hpp"

namespace envd::mounts {

class Watches {
 public:
  struct Changes {
    std::set<Place> places;  // an empty name is the directory itself
    bool are_incomplete = false;
  };

  // It watches nothing if the user has no instance left, or if the filesystem can change without this kernel.
  explicit Watches(const Entry& root);

  int fd() const { return inotify_.get(); }
  // Before the directory is read, so that no change is missed.
  void add(NodeId id, const Entry& directory);
  bool covers(NodeId id) const { return numbers_.contains(id); }
  Changes take_changes();
  void clear();

 private:
  Fd inotify_;
  std::unordered_map<NodeId, int> numbers_;
  std::unordered_map<int, NodeId> directories_;
};

}  // namespace envd::mounts
