#include "guest/fuse/notifier.hpp"

#include <linux/fuse.h>

#include "guest/fuse/device.hpp"

namespace envd::guest {
namespace {

constexpr std::size_t max_notifications = 16384;

}  // namespace

bool Notifier::pass_on(std::string_view notification) {
  const std::lock_guard lock(mutex_);
  if (notifications_.size() >= max_notifications) return false;
  notifications_.emplace_back(notification);
  changed_.notify_one();
  return true;
}

void Notifier::drop_all(std::vector<std::uint64_t> nodes) {
  const std::lock_guard lock(mutex_);
  notifications_.clear();
  stale_ = std::move(nodes);
  stale_.push_back(FUSE_ROOT_ID);
  changed_.notify_one();
}

bool Notifier::is_idle() {
  const std::lock_guard lock(mutex_);
  return !is_busy_ && !has_work();
}

void Notifier::stop() {
  const std::lock_guard lock(mutex_);
  is_stopped_ = true;
  changed_.notify_one();
}

void Notifier::run() {
  while (true) {
    std::unique_lock lock(mutex_);
    is_busy_ = false;
    changed_.wait(lock, [this] { return is_stopped_ || has_work(); });
    if (is_stopped_) return;
    is_busy_ = true;
    const std::vector<std::string> notifications = std::exchange(notifications_, {});
    const std::vector<std::uint64_t> stale = std::exchange(stale_, {});
    lock.unlock();
    if (!stale.empty()) drop_cached_names(path_);
    for (const std::uint64_t node : stale) drop_cached_node(device_, node);
    for (const std::string& notification : notifications) (void)write_all(device_, notification);
  }
}

}  // namespace envd::guest
