#include "bridge/mounts/worker/watches.hpp"

#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

namespace envd::mounts {
namespace {

constexpr std::size_t max_watches = 8192;
constexpr int max_reads = 256;  // so that a busy host cannot keep the guest's requests waiting
constexpr std::uint32_t zfs_magic = 0x2FC12FC1;
constexpr auto local_filesystems =
    std::to_array<std::uint32_t>({EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC, F2FS_SUPER_MAGIC,
                                  OVERLAYFS_SUPER_MAGIC, zfs_magic});

}  // namespace

Watches::Watches(const Entry& root) {
  struct statfs filesystem{};
  ::fstatfs(root.fd.get(), &filesystem);
  if (std::ranges::count(local_filesystems, static_cast<std::uint32_t>(filesystem.f_type)) > 0) {
    inotify_ = Fd(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  }
}

void Watches::add(NodeId id, const Entry& directory) {
  if (!inotify_ || covers(id) || numbers_.size() >= max_watches) return;
  constexpr std::uint32_t mask =
      IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_EXCL_UNLINK | IN_ONLYDIR;
  const int number = ::inotify_add_watch(inotify_.get(), directory.proc_path().c_str(), mask);
  if (number < 0) return;
  numbers_[id] = number;
  directories_[number] = id;
}

Watches::Changes Watches::take_changes() {
  Changes changes;
  alignas(inotify_event) std::array<char, 8192> events{};
  for (int reads = 0; reads < max_reads; ++reads) {
    const ssize_t size = ::read(inotify_.get(), events.data(), events.size());
    if (size <= 0) break;
    for (std::size_t at = 0; at < static_cast<std::size_t>(size);) {
      const auto* event = reinterpret_cast<const inotify_event*>(&events[at]);
      at += sizeof *event + event->len;
      changes.are_incomplete |= (event->mask & IN_Q_OVERFLOW) != 0;
      const auto directory = directories_.find(event->wd);
      if (directory == directories_.end()) continue;
      changes.places.insert({directory->second, event->len > 0 ? event->name : ""});
      if ((event->mask & IN_IGNORED) == 0) continue;
      numbers_.erase(directory->second);
      directories_.erase(directory);
    }
  }
  return changes;
}

void Watches::clear() {
  for (const auto& [number, id] : directories_) ::inotify_rm_watch(inotify_.get(), number);
  numbers_.clear();
  directories_.clear();
}

}  // namespace envd::mounts
