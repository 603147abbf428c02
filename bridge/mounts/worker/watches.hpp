// Reports which names have changed on the host, using inotify. The guest may cache watched directories for longer.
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

  // Watches nothing if the user's inotify instances are exhausted, or if the filesystem is not known to be local.
  explicit Watches(const Entry& root);

  int fd() const { return inotify_.get(); }
  // Call before reading the directory, so that no change is missed.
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
