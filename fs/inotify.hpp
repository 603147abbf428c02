#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/event.hpp"
#include "base/result.hpp"

namespace envd::fs {

struct RawEvent {
  int wd;
  std::uint32_t mask;
  std::uint32_t cookie;
  std::string name;
};

// Where one watch's events wait. It belongs to the loop thread.
struct Inbox {
  std::size_t room = 0;  // for how many more; when that runs out, it fails
  std::vector<RawEvent> events;
  std::optional<Error> failure;
  Event changed;
};

// The one inotify instance that all watches share, since a user may have only 128. The kernel gives a directory the
// same number however often it is added, so this keeps count of who wants each.
class Inotify {
 public:
  // The descriptor is non-blocking, and on loan for the life of this object.
  explicit Inotify(int fd) : fd_(fd) {}

  // For any thread; it may block. `real_path` serves where there is no /proc; if it is empty, that is an error.
  Result<int> subscribe(const std::shared_ptr<Inbox>& inbox, int directory, const std::string& real_path);
  void unsubscribe(const Inbox& inbox, int wd);

  // For the loop thread. Delivers one read's worth of what the kernel has queued; false if that was nothing.
  bool deliver();

 private:
  void deliver(const RawEvent& event);

  int fd_;
  std::mutex mutex_;  // never held across a call that can block
  std::multimap<int, std::shared_ptr<Inbox>> subscribers_;
};

Error too_many_events();

}  // namespace envd::fs
