// A folder as one guest knows it: from node ids to files, and from changes on the host to what the guest must drop.
#pragma once

#include <functional>

#include "bridge/mounts/folder/folder.hpp"
#include "bridge/mounts/worker/held_files.hpp"
#include "bridge/mounts/worker/libfuse.hpp"
#include "bridge/mounts/worker/watches.hpp"

namespace envd::mounts {

class Tree {
 public:
  // `refresh` tells the guest to drop all that it has cached.
  Tree(Folder served, fuse_session* session, std::function<void()> refresh);
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;

  Result<Entry> find(NodeId id);
  // Watches it too, since the guest is about to learn of names in it.
  Result<Entry> find_directory(NodeId id);
  // Open with at least that access, until another file is held.
  Result<Entry*> open(NodeId id, int access);

  // Both record what they give.
  fuse_entry_param describe(const Place& place, const Entry& entry);
  fuse_entry_param describe_absent(const Place& place);
  // How long the guest may cache its attributes, in seconds.
  double validity(NodeId id, const Entry& entry) const;

  // Holds a file that the guest may be about to use, or else it could be gone by then.
  void keep(NodeId id, Entry entry);
  // After the guest has deleted or replaced a name. It may have the file open.
  void note_removal(const Place& place, Result<Entry> before);
  // The guest has this node by this name, and is told if that is wrong.
  void confirm(const Place& place, NodeId id);
  void forget(NodeId id);

  void report_changes();
  // Deleted files take room that other users of a volume cannot count, so they may add up to its limit and no more.
  void release_excess();
  // Keeps memory bounded, at the price of the guest's cache.
  void start_over_if_full();

  Folder folder;
  Nodes nodes{folder.root()};
  HeldFiles held;
  Watches watches{folder.root()};

 private:
  void report_change(const Place& place);

  fuse_session* session_;
  std::function<void()> refresh_;
};

}  // namespace envd::mounts
