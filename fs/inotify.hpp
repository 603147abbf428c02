#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/event.hpp"
#include "base/result.hpp"
#include "fs/place.hpp"
#include "fs/watch_event.hpp"

namespace envd::fs {

struct RawEvent {
  int wd = -1;
  std::uint32_t mask = 0;
  std::uint32_t cookie = 0;
  std::string name;

  std::size_t footprint() const { return sizeof(RawEvent) + heap_size(name); }
  void describe(Fields& f) { f.add(1, "wd", wd).add(2, "mask", mask).add(3, "cookie", cookie).bytes(4, "name", name); }
};

// The queue of one watch's raw events. Loop thread only.
struct Inbox {
  std::size_t room = 0;  // limit on queued events; exceeding it fails the watch
  EventQueue<RawEvent> queue;
  std::optional<Error> failure;
  Event changed;
};

// The one inotify instance that all watches share, since a user may have only 128. The kernel returns the same watch
// descriptor each time a directory is added, so this tracks the subscribers of each.
class Inotify {
 public:
  // The descriptor is non-blocking, and borrowed for the life of this object. `on_delivery` is called after each event.
  Inotify(int fd, std::function<void()> on_delivery) : fd_(fd), on_delivery_(std::move(on_delivery)) {}

  // Thread-safe; may block. `real_path` is as for Directory::watch.
  Result<int> subscribe(const std::shared_ptr<Inbox>& inbox, const Directory& directory, const std::string& real_path);
  // After an upgrade of the agent, subscribes to a directory that the kernel still watches.
  void subscribe_again(const std::shared_ptr<Inbox>& inbox, int wd);
  // A directory with no subscribers left stays watched until remove_unsubscribed().
  void unsubscribe(const Inbox& inbox, int wd);

  // The methods below are loop thread only. Delivers the events of one read(); returns false if there were none.
  bool deliver();
  // Removes a batch of watches that have no subscribers, and returns false if there were none. Each removal queues an
  // event, so deliver() in between, or a large tree would overflow the queue that all watches share.
  bool remove_unsubscribed();
  bool has_unwanted();
  Event removal_pending;

 private:
  void deliver(const RawEvent& event);

  int fd_;
  std::function<void()> on_delivery_;
  std::mutex mutex_;  // never held across a call that can block
  std::multimap<int, std::shared_ptr<Inbox>> subscribers_;
  std::deque<int> unwanted_;
};

Error too_many_events();
Error no_room_for_events();

}  // namespace envd::fs
