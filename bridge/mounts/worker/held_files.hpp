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
    int access;  // O_PATH, O_RDONLY or O_RDWR
    bool is_deleted = false;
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

 private:
  std::unordered_map<NodeId, Held> files_;
  std::uint64_t uses_ = 0;
};

}  // namespace envd::mounts
