#include "bridge/mounts/worker/held_files.hpp"

#include <algorithm>

#include "bridge/mounts/folder/quota.hpp"

namespace envd::mounts {
namespace {

constexpr std::size_t max_files = 960;

}  // namespace

HeldFiles::Held* HeldFiles::find(NodeId id) {
  const auto found = files_.find(id);
  if (found == files_.end()) return nullptr;
  found->second.last_use = ++uses_;
  return &found->second;
}

HeldFiles::Held& HeldFiles::hold(NodeId id, Entry entry, int access) {
  if (files_.size() >= max_files && !files_.contains(id)) {
    const auto eviction_order = [](const auto& file) {
      return std::pair(file.second.is_deleted, file.second.last_use);
    };
    files_.erase(std::ranges::min_element(files_, {}, eviction_order));
  }
  has_writers_ |= access == O_RDWR;
  Held& held = files_[id];
  held.is_deleted |= entry.status.st_nlink == 0;
  held.entry = std::move(entry);
  held.access = access;
  held.last_use = ++uses_;
  return held;
}

std::vector<std::pair<NodeId, const Entry*>> HeldFiles::deleted() {
  std::vector<std::pair<NodeId, const Entry*>> found;
  for (auto& [id, held] : files_) {
    if (!held.entry.refresh() || held.entry.status.st_nlink > 0) continue;
    held.is_deleted = true;
    found.emplace_back(id, &held.entry);
  }
  return found;
}

std::uint64_t HeldFiles::cost_of_deleted() {
  std::uint64_t cost = 0;
  for (auto& [id, held] : files_) {
    if (held.is_deleted && held.entry.refresh() && held.entry.status.st_nlink == 0)
      cost += quota_cost(held.entry.status.st_size);
  }
  return cost;
}

void HeldFiles::close_idle_writers() {
  has_writers_ = false;
  for (auto& [id, held] : files_) {
    if (held.access != O_RDWR || held.is_deleted) continue;
    if (held.last_use > idle_if_used_by_) {
      has_writers_ = true;
    } else if (Result<Fd> path = open_at(AT_FDCWD, held.entry.proc_path(), O_PATH)) {
      held.entry.fd = std::move(*path);
      held.access = O_PATH;
    }
  }
  idle_if_used_by_ = uses_;
}

}  // namespace envd::mounts
