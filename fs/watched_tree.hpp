#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace envd::fs {

struct SavedTracker;

// The position of each watched directory below the top one, by inotify watch descriptor. Does no I/O.
class WatchedTree {
 public:
  void set_top(int wd);
  bool is_top(int wd) const { return wd == top_; }
  bool contains(int wd) const { return nodes_.contains(wd); }
  // Empty for the top; nothing for a directory that is detached, or lies in one.
  std::optional<std::string> path_of(int wd) const;

  // Adds or moves a directory, detaching any other at that position. False if it would become its own ancestor.
  bool attach(int wd, int parent, const std::string& name);
  // Returns the directory that was at that position, if any.
  std::optional<int> detach(int parent, const std::string& name);
  // These two remove directories with their subtrees, and return the watch descriptors.
  std::vector<int> erase(int wd);
  // Removes only directories that were already detached at the previous call, since a rename's two events may come in
  // separate batches.
  std::vector<int> erase_abandoned();
  std::vector<int> all() const;
  // Includes the memory that Inotify uses for each directory.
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
