// Watches on directories. Unlike the rest of this folder, these are for the loop thread; they use the pool themselves.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/event.hpp"
#include "base/task.hpp"
#include "fs/caller.hpp"
#include "fs/watch_event.hpp"

namespace envd::fs {

struct Inbox;
struct SavedWatch;
class WatchHub;
class WatchTracker;

// Collects events until it is destroyed. It fails permanently if more than `max_events` are queued. When the events of
// all watches exceed their share of the memory budget, the watches that hold the most fail too.
class Watch {
 public:
  // Ends once every directory is being watched.
  static Task<Result<std::unique_ptr<Watch>>> start(Caller caller, std::string path, WatchOptions options,
                                                    std::size_t max_events);
  Watch(WatchHub& hub, std::size_t max_events);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  // For an upgrade of the agent: first the shared inotify descriptor, or -1, and then each watch.
  static Result<int> save_inotify();
  static Result<> adopt_inotify(int number);
  Result<SavedWatch> save() const;
  static Result<std::unique_ptr<Watch>> adopt(const SavedWatch& saved, std::shared_ptr<const Roots> roots,
                                              std::size_t max_events);

  // Waits until take() has events or a failure to return.
  Task<> until_ready();
  // Waits until every event from before this call is available to take().
  Task<> until_current();
  // Returns queued events first, and then any failure on every later call. A batch is also limited in bytes.
  Result<std::vector<WatchEvent>> take(std::size_t at_most);
  std::size_t ready_count() const { return ready_.events.size(); }

 private:
  friend class WatchHub;
  std::size_t footprint() const;
  void drop_events();
  Task<> run();
  void update_room();

  std::size_t max_events_;
  WatchHub& hub_;
  std::shared_ptr<Inbox> inbox_;
  std::shared_ptr<WatchTracker> tracker_;
  EventQueue<WatchEvent> ready_;
  std::optional<Error> failure_;
  std::size_t translating_ = 0;  // events that a pool job is translating
  std::size_t translated_ = 0;   // running total
  Event progressed_;
  Task<> runner_;
};

}  // namespace envd::fs
