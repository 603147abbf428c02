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

// Collects events until it is destroyed. With more than `most_events` waiting, it fails for good. So do those
// that hold the most, when the events of all watches outgrow their part of the memory budget.
class Watch {
 public:
  // Ends once every directory is being watched.
  static Task<Result<std::unique_ptr<Watch>>> start(Caller caller, std::string path, WatchOptions options,
                                                    std::size_t most_events);
  Watch(WatchHub& hub, std::size_t most_events);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  // Across an upgrade of the agent: the descriptor that all watches share, or -1, and then each watch.
  static Result<int> save_inotify();
  static Result<> adopt_inotify(int number);
  Result<SavedWatch> save() const;
  static Result<std::unique_ptr<Watch>> adopt(const SavedWatch& saved, std::shared_ptr<const Roots> roots,
                                              std::size_t most_events);

  // Until take() has events, or a failure, to give.
  Task<> until_ready();
  // Until take() would give all that happened before this call.
  Task<> until_current();
  // A failure comes after the events from before it, and from then on every time. Large events come fewer
  // at a time.
  Result<std::vector<WatchEvent>> take(std::size_t at_most);
  std::size_t ready_count() const { return ready_.events.size(); }

 private:
  friend class WatchHub;
  std::size_t footprint() const;
  void drop_events();
  Task<> run();
  void update_room();

  std::size_t most_events_;
  WatchHub& hub_;
  std::shared_ptr<Inbox> inbox_;
  std::shared_ptr<WatchTracker> tracker_;
  EventQueue<WatchEvent> ready_;
  std::optional<Error> failure_;
  std::size_t translating_ = 0;  // events that are with the pool
  std::size_t translated_ = 0;   // ever
  Event progressed_;
  Task<> runner_;
};

}  // namespace envd::fs
