// Descriptors of the files that were used last, until the guest's kernel forgets them. They save an open for each read
// and write, and keep a file alive that is deleted while in use.
#pragma once

#include <unordered_map>

#include "bridge/mounts/worker/nodes.hpp"

namespace envd::mounts {

class HeldFiles {
 public:
  struct Held {
    Entry entry;
    int access = O_PATH;      // O_PATH, O_RDONLY or O_RDWR
    bool is_deleted = false;  // or has no name left in the folder
    std::uint64_t last_use = 0;
    bool is_restored = false;  // it is a copy of one that an earlier worker held
  };

  // Null if there is none. A pointer lasts until the next `hold`.
  Held* find(NodeId id);
  // When full, it lets go of the file that was used longest ago, a deleted one only if all are.
  Held& hold(NodeId id, Entry entry, int access);
  void release(NodeId id) { files_.erase(id); }
  // Those with no name left.
  std::vector<std::pair<NodeId, const Entry*>> deleted();
  // To a quota, of those that are known to have none.
  std::uint64_t cost_of_deleted();

  // While a file is open for writing, the host cannot run it, and watchers are not told that it is finished.
  bool has_writers() const { return has_writers_; }
  // Closes those that were not used since the last call, and holds them with O_PATH.
  void close_idle_writers();

 private:
  std::unordered_map<NodeId, Held> files_;
  std::uint64_t uses_ = 0;
  std::uint64_t idle_if_used_by_ = 0;
  bool has_writers_ = false;
};

}  // namespace envd::mounts
