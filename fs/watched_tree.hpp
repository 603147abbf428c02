#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace envd::fs {

struct SavedTracker;

// Where each watched directory lies below the top one, by its inotify number. Does no I/O.
class WatchedTree {
 public:
  void set_top(int wd);
  bool is_top(int wd) const { return wd == top_; }
  bool contains(int wd) const { return nodes_.contains(wd); }
  // Empty for the top; nothing for a directory that is detached, or lies in one.
  std::optional<std::string> path_of(int wd) const;

  // Adds a directory or moves it, detaching whichever had that place. False if it would then lie in itself.
  bool attach(int wd, int parent, const std::string& name);
  // Gives the directory that had that place, if one did.
  std::optional<int> detach(int parent, const std::string& name);
  // These two forget directories with all that lies in them, and give their numbers.
  std::vector<int> erase(int wd);
  // Only those that were detached at the previous call too: the two halves of a rename may come in two batches.
  std::vector<int> erase_abandoned();
  std::vector<int> all() const;
  // With what Inotify keeps for each directory.
  std::size_t footprint() const;

  // In saved_watch.cpp.
  void save(SavedTracker& into) const;
  void adopt(const SavedTracker& saved);

 private:
  using Position = std::pair<int, std::string>;  // the parent, or -1, and the name

  int top_ = -1;
  std::size_t name_bytes_ = 0;
  std::map<int, Position> nodes_;
  std::map<Position, int> children_;
  std::map<int, bool> detached_;  // whether erase_abandoned has seen it
};

}  // namespace envd::fs
