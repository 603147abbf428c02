// One guest's view of a folder: maps node ids to files, and changes on the host to cache invalidations in the guest.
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
  // Also adds an inotify watch, since the guest is about to cache names in the directory.
  Result<Entry> find_directory(NodeId id);
  // Opens the file with at least that access. The pointer is valid until another file is held.
  Result<Entry*> open(NodeId id, int access);

  // Both build a look-up reply, and record it in `nodes`.
  fuse_entry_param describe(const Place& place, const Entry& entry);
  fuse_entry_param describe_absent(const Place& place);
  // How long the guest may cache its attributes, in seconds.
  double validity(NodeId id, const Entry& entry) const;

  // Holds a descriptor of a file that the guest may be about to use, in case the file is deleted first.
  void keep(NodeId id, Entry entry);
  // Call after the guest has deleted or replaced a name, since it may still have the file open.
  void note_removal(const Place& place, Result<Entry> before);
  // Checks an entry that the guest has cached, and invalidates it if the name no longer refers to this node.
  void confirm(const Place& place, NodeId id);
  void forget(NodeId id);

  void report_changes();
  // Closes deleted files once their total size passes the volume's limit, since other users of the volume cannot count
  // their space.
  void release_excess();
  // If the node table is full, clears it and the guest's cache, to keep memory bounded.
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
