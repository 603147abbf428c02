// An LRU cache of file descriptors, each kept until the guest's kernel sends FORGET. It saves an open for each read and
// write, and keeps a file alive that is deleted while in use.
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
    bool is_restored = false;  // a copy of a deleted file that an earlier worker held
  };

  // Returns null if the node is not held. The pointer is valid until the next `hold`.
  Held* find(NodeId id);
  // When full, evicts the least recently used file. Deleted files are evicted last.
  Held& hold(NodeId id, Entry entry, int access);
  void release(NodeId id) { files_.erase(id); }
  // The held files whose link count is zero.
  std::vector<std::pair<NodeId, const Entry*>> deleted();
  // The quota cost of the held files that are known to be deleted.
  std::uint64_t cost_of_deleted();

  // While a file is open for writing, exec on the host fails with ETXTBSY, and watchers get no IN_CLOSE_WRITE.
  bool has_writers() const { return has_writers_; }
  // Reopens with O_PATH the writable files that were not used since the last call.
  void close_idle_writers();

 private:
  std::unordered_map<NodeId, Held> files_;
  std::uint64_t uses_ = 0;
  std::uint64_t idle_if_used_by_ = 0;
  bool has_writers_ = false;
};

}  // namespace envd::mounts
