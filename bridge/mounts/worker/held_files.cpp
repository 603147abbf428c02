#include "bridge/mounts/worker/held_files.hpp"

#include <algorithm>

namespace envd::mounts {
namespace {

constexpr std::size_t most_files = 256;

}  // namespace

HeldFiles::Held* HeldFiles::find(NodeId id) {
  const auto found = files_.find(id);
  if (found == files_.end()) return nullptr;
  found->second.last_use = ++uses_;
  return &found->second;
}

HeldFiles::Held& HeldFiles::hold(NodeId id, Entry entry, int access) {
  if (files_.size() >= most_files && !files_.contains(id)) {
    const auto worth = [](const auto& file) { return std::pair(file.second.is_deleted, file.second.last_use); };
    files_.erase(std::ranges::min_element(files_, {}, worth));
  }
  const bool is_deleted = entry.status.st_nlink == 0;
  return files_.insert_or_assign(id, Held{std::move(entry), access, is_deleted, ++uses_}).first->second;
}

std::vector<std::pair<NodeId, const Entry*>> HeldFiles::deleted() {
  std::vector<std::pair<NodeId, const Entry*>> found;
  for (auto& [id, held] : files_) {
    if (held.entry.refresh() && held.entry.status.st_nlink == 0) found.emplace_back(id, &held.entry);
  }
  return found;
}

}  // namespace envd::mounts
