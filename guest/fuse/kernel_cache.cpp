#include "guest/fuse/kernel_cache.hpp"

#include <linux/fuse.h>

#include <vector>

#include "guest/fuse/device.hpp"

namespace envd::guest {
namespace {

constexpr std::size_t most_notifications = 16384;

}  // namespace

void KernelCache::note_answer(std::uint32_t opcode, std::string_view body) {
  const std::lock_guard lock(mutex_);
  const auto count = [&](std::size_t offset) {
    if (const auto node = struct_at<std::uint64_t>(body, offset); node != 0) ++lookups_[node];
  };
  switch (opcode) {
    case FUSE_LOOKUP:
    case FUSE_CREATE:
    case FUSE_MKNOD:
    case FUSE_MKDIR:
    case FUSE_SYMLINK:
    case FUSE_LINK: count(0); break;
    case FUSE_READDIRPLUS:
      for (std::size_t offset = 0; offset < body.size();) {
        count(offset);
        const auto length = struct_at<std::uint32_t>(body, offset + offsetof(fuse_direntplus, dirent.namelen));
        offset += FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET_DIRENTPLUS + length);
      }
      break;
    default: break;
  }
}

bool KernelCache::forget(std::uint64_t node, std::uint64_t lookups) {
  const std::lock_guard lock(mutex_);
  std::uint64_t& left = lookups_[node];
  left -= std::min(left, lookups);
  return left == 0 && lookups_.erase(node) > 0;
}

bool KernelCache::has(std::uint64_t node) {
  const std::lock_guard lock(mutex_);
  return lookups_.contains(node);
}

void KernelCache::invalidate(std::string_view notification) {
  const std::lock_guard lock(mutex_);
  if (notifications_.size() < most_notifications) {
    notifications_.emplace_back(notification);
  } else {
    is_all_stale_ = true;
  }
  has_work_.notify_one();
}

void KernelCache::invalidate_all() {
  const std::lock_guard lock(mutex_);
  is_all_stale_ = true;
  has_work_.notify_one();
}

void KernelCache::stop() {
  const std::lock_guard lock(mutex_);
  is_stopped_ = true;
  has_work_.notify_one();
}

void KernelCache::run() {
  while (true) {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [this] { return is_stopped_ || is_all_stale_ || !notifications_.empty(); });
    if (is_stopped_) return;
    const std::deque<std::string> notifications = std::exchange(notifications_, {});
    std::vector<std::uint64_t> stale;
    if (std::exchange(is_all_stale_, false)) {
      stale.push_back(FUSE_ROOT_ID);
      for (const auto& [node, count] : lookups_) stale.push_back(node);
    }
    lock.unlock();
    if (!stale.empty()) drop_cached_names(path_);
    for (const std::uint64_t node : stale) drop_cached_node(device_, node);
    for (const std::string& notification : notifications) (void)write_all(device_, notification);
  }
}

}  // namespace envd::guest
