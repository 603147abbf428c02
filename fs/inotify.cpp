#include "fs/inotify.hpp"

#include <sys/inotify.h>

#include <algorithm>
#include <array>

#include "base/loop.hpp"

namespace envd::fs {
namespace {

// IN_EXCL_UNLINK suppresses events for writes to an O_TMPFILE staged file.
constexpr std::uint32_t wanted = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_DELETE_SELF | IN_MOVE |
                                 IN_MOVE_SELF | IN_EXCL_UNLINK | IN_ONLYDIR;

Result<int> add_watch(int inotify, const Directory& directory, const std::string& real_path) {
  auto wd = directory.watch(inotify, wanted, real_path);
  if (wd || wd.error().os_error != ENOSPC) return wd;
  return fail(Code::resource_exhausted, "too many directories are watched: raise fs.inotify.max_user_watches");
}

}  // namespace

Error too_many_events() {
  return fail(Code::resource_exhausted, "the watch ended: more events were waiting than --max-watcher-events allows");
}

Error no_room_for_events() {
  return fail(Code::resource_exhausted,
              "the watch ended, and its events are lost: more were waiting than fit in the watches' {} KiB of the "
              "agent's memory budget (--max-held-memory)",
              limit_of(Account::watch_events) >> 10);
}

Result<int> Inotify::subscribe(const std::shared_ptr<Inbox>& inbox, const Directory& directory,
                               const std::string& real_path) {
  // The last subscriber may remove the watch before this inbox is registered. Adding the watch again detects that.
  for (int listed = -1;;) {
    auto wd = add_watch(fd_, directory, real_path);
    if (wd && *wd == listed) return wd;
    if (listed >= 0) unsubscribe(*inbox, listed);
    if (!wd) return wd;
    const std::lock_guard lock(mutex_);
    const auto [first, last] = subscribers_.equal_range(*wd);
    if (std::any_of(first, last, [&](const auto& entry) { return entry.second == inbox; })) return wd;
    subscribers_.emplace(listed = *wd, inbox);
  }
}

void Inotify::subscribe_again(const std::shared_ptr<Inbox>& inbox, int wd) {
  const std::lock_guard lock(mutex_);
  subscribers_.emplace(wd, inbox);
}

void Inotify::unsubscribe(const Inbox& inbox, int wd) {
  const std::lock_guard lock(mutex_);
  const auto [first, last] = subscribers_.equal_range(wd);
  const auto found = std::find_if(first, last, [&](const auto& entry) { return entry.second.get() == &inbox; });
  if (found == last) return;
  subscribers_.erase(found);
  if (subscribers_.contains(wd)) return;
  if (unwanted_.empty()) post_to_loop([this] { removal_pending.notify(); });
  unwanted_.push_back(wd);
}

bool Inotify::has_unwanted() {
  const std::lock_guard lock(mutex_);
  return !unwanted_.empty();
}

bool Inotify::remove_unsubscribed() {
  constexpr std::size_t at_once = 256;
  const std::lock_guard lock(mutex_);
  const std::size_t count = std::min(at_once, unwanted_.size());
  for (std::size_t left = count; left > 0; --left, unwanted_.pop_front()) {
    if (!subscribers_.contains(unwanted_.front())) ::inotify_rm_watch(fd_, unwanted_.front());
  }
  return count > 0;
}

bool Inotify::deliver() {
  alignas(inotify_event) std::array<char, 16384> buffer;
  const ssize_t size = ::read(fd_, buffer.data(), buffer.size());
  for (ssize_t at = 0; at < size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(buffer.data() + at);
    deliver({event->wd, event->mask, event->cookie, event->len > 0 ? event->name : ""});
    on_delivery_();
    at += static_cast<ssize_t>(sizeof(inotify_event) + event->len);
  }
  return size > 0;
}

void Inotify::deliver(const RawEvent& event) {
  const std::lock_guard lock(mutex_);
  const bool overflowed = event.mask & IN_Q_OVERFLOW;  // the kernel does not say which watches lost events
  auto [first, last] =
      overflowed ? std::pair(subscribers_.begin(), subscribers_.end()) : subscribers_.equal_range(event.wd);
  for (; first != last; ++first) {
    Inbox& inbox = *first->second;
    if (inbox.failure) continue;
    if (overflowed) {
      inbox.failure =
          fail(Code::internal, "the watch ended: the kernel's queue overflowed (fs.inotify.max_queued_events)");
    } else if (inbox.queue.events.size() >= inbox.room) {
      inbox.failure = too_many_events();
    } else {
      inbox.queue.push(event);
    }
    inbox.changed.notify();
  }
}

}  // namespace envd::fs
