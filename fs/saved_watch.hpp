// A watch's saved state for an upgrade of the agent. The inotify instance stays open, so no event is lost.
#pragma once

#include <optional>
#include <vector>

#include "base/handover.hpp"
#include "fs/inotify.hpp"

namespace envd::fs {

struct SavedTracker {
  // An entry of a watched directory.
  struct Name {
    int parent = -1;
    std::string name;
    int wd = -1;  // if it is a watched directory itself
    void describe(Fields& f) { f.add(1, "parent", parent).bytes(2, "name", name).add(3, "wd", wd); }
  };

  Caller caller;  // without its roots, which are the agent's
  WatchOptions options;
  std::string path, real_path;
  std::uint64_t device = 0, inode = 0;
  std::vector<std::uint32_t> link_owners;
  int top = -1;
  std::vector<Name> directories, announced, announced_before;
  std::optional<int> moving;
  std::uint32_t moving_cookie = 0, replacement_cookie = 0;
  void describe(Fields& f) {
    f.add(1, "uid", caller.owner.uid).add(2, "gid", caller.owner.gid).bytes(3, "home", caller.home);
    f.add(4, "recursive", options.recursive).add(5, "include_entry", options.include_entry);
    f.add(6, "allow_remote", options.allow_remote).bytes(7, "path", path).bytes(8, "real_path", real_path);
    f.add(9, "device", device).add(10, "inode", inode).add(11, "link_owners", link_owners).add(12, "top", top);
    f.add(13, "directories", directories).add(14, "announced", announced).add(15, "announced_before", announced_before);
    f.add(16, "moving", moving)
        .add(17, "moving_cookie", moving_cookie)
        .add(18, "replacement_cookie", replacement_cookie);
  }
};

struct SavedWatch {
  struct Event {
    std::string name;
    Change change{};
    std::optional<Entry> entry;
    void describe(Fields& f) { f.bytes(1, "name", name).number(2, "change", change).add(3, "entry", entry); }
  };

  std::optional<SavedTracker> tracker;  // unset once the watch has failed
  std::vector<RawEvent> raw;
  std::optional<handover::SavedError> raw_failure;
  std::vector<Event> ready;
  std::optional<handover::SavedError> failure;
  void describe(Fields& f) {
    f.add(1, "tracker", tracker).add(2, "raw", raw).add(3, "raw_failure", raw_failure).add(4, "ready", ready);
    f.add(5, "failure", failure);
  }
};

}  // namespace envd::fs
