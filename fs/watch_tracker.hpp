#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "fs/inotify.hpp"
#include "fs/resolve.hpp"
#include "fs/watch_event.hpp"
#include "fs/watched_tree.hpp"

namespace envd::fs {

// The part of a watch that does file I/O: it turns the kernel's events into a client's, and follows directories as they
// come and go. One pool job at a time uses it.
//
// Between calls it holds no descriptor, which would keep a removed directory alive and a mount busy.
class WatchTracker {
 public:
  WatchTracker(Inotify& inotify, std::shared_ptr<Inbox> inbox, Caller caller, WatchOptions options);
  WatchTracker(const WatchTracker&) = delete;
  WatchTracker& operator=(const WatchTracker&) = delete;
  ~WatchTracker();

  Result<> arm(std::string_view path);
  // Fails if there would be more than `room` events, or more than the memory budget has room for.
  Result<EventQueue<WatchEvent>> translate(EventQueue<RawEvent> batch, std::size_t room);

  // In saved_watch.cpp. Both are for the loop thread, while no job uses it.
  SavedTracker save() const;
  void adopt(const SavedTracker& saved);

 private:
  // Which events to report for entries that were already in a directory before it was watched.
  enum class Found { nothing, created, created_and_written };
  using Name = std::pair<int, std::string>;  // a directory's watch descriptor, and a name in it
  struct Names {
    std::set<Name> names;
    Charge charge;
  };

  Result<> handle(const RawEvent& event);
  void handle_own(const RawEvent& event);
  Result<> handle_arrival(const RawEvent& event, const std::string& relative);
  Result<> adopt(int parent, const std::string& relative, Found found);
  Result<> scan(const Directory& directory, int wd, const std::string& relative, Found here, Found below);
  // Returns -1 for a directory that is its own ancestor through a bind mount.
  Result<int> watch_child(const Directory& directory, const Name& name, const std::string& relative, bool& is_new);
  Result<int> subscribe(const Directory& directory, const std::string& relative);
  void unsubscribe(const std::vector<int>& numbers);

  Result<Place> place_of(const std::string& relative);
  std::unique_ptr<Entry> entry_of(const std::string& relative);
  void report(const std::string& relative, Change change);
  Result<> check_room() const;

  Inotify& inotify_;
  std::shared_ptr<Inbox> inbox_;
  Caller caller_;
  WatchOptions options_;
  std::string path_;
  std::optional<Bookmark> bookmark_;
  std::optional<Directory> top_;  // only during a call
  WatchedTree tree_;
  Charge tree_charge_;

  std::optional<int> moving_;  // the directory whose old name has just been reported
  std::uint32_t moving_cookie_ = 0;
  std::uint32_t replacement_cookie_ = 0;
  // Creations that a scan reported, in this batch and the one before, and that the kernel may yet report too.
  Names announced_;
  Names announced_before_;
  EventQueue<WatchEvent> reported_;
  std::size_t room_ = 0;
};

}  // namespace envd::fs
