#include "bridge/mounts/worker/nodes.hpp"

#include <array>

#include "base/text.hpp"
#include "base/time.hpp"

namespace envd::mounts {
namespace {

constexpr std::size_t max_bytes = 48 << 20;
constexpr std::size_t overhead = 128;  // of an element in either table
constexpr Duration longest_search = 10s;

Error stale() { return os_error(ESTALE, "find the file"); }

}  // namespace

// The low half is the inode number, which `search` matches on. The high half hashes the file handle, to detect inode
// reuse. The hash is FNV-1a, since ids in a snapshot must mean the same to every release.
NodeId Nodes::id_of(const Entry& entry) {
  alignas(file_handle) std::array<unsigned char, sizeof(file_handle) + MAX_HANDLE_SZ> room{};
  auto* const handle = reinterpret_cast<file_handle*>(room.data());
  handle->handle_bytes = MAX_HANDLE_SZ;
  int mount = 0;
  const bool has_handle = ::name_to_handle_at(entry.fd.get(), "", handle, &mount, AT_EMPTY_PATH) == 0;
  std::uint32_t hash = 2166136261;
  const auto mix = [&](std::uint64_t value) { hash = (hash ^ static_cast<std::uint32_t>(value)) * 16777619; };
  mix(entry.status.st_mode & S_IFMT);
  mix(entry.status.st_ino >> 32);
  for (unsigned i = 0; has_handle && i < handle->handle_bytes; ++i) mix(room[sizeof(file_handle) + i]);
  return 1ULL << 63 | NodeId{hash} << 32 | static_cast<std::uint32_t>(entry.status.st_ino);
}

void Nodes::set_name(const Place& place, NodeId id) {
  if (names_.insert_or_assign(place, id).second) bytes_ += overhead + place.name.size();
}

void Nodes::set_place(NodeId id, const Place& place) {
  const auto [node, is_new] = nodes_.try_emplace(id);
  bytes_ += (is_new ? overhead : 0) + place.name.size();
  bytes_ -= std::exchange(node->second.place, place).name.size();
}

NodeId Nodes::record(const Place& place, const Entry& entry) {
  const NodeId id = id_of(entry);
  set_name(place, id);
  set_place(id, place);
  nodes_[id].has_other_names = !entry.is_directory() && entry.status.st_nlink > 1;
  return id;
}

void Nodes::record_absent(const Place& place) { set_name(place, no_node); }

std::optional<NodeId> Nodes::told(const Place& place) const {
  const auto found = names_.find(place);
  return found == names_.end() ? std::nullopt : std::optional(found->second);
}

void Nodes::forget_name(const Place& place) {
  if (names_.erase(place) > 0) bytes_ -= overhead + place.name.size();
}

void Nodes::forget_node(NodeId id) {
  if (const auto node = nodes_.extract(id)) bytes_ -= overhead + node.mapped().place.name.size();
}

void Nodes::move(NodeId id, const Place& place) {
  if (nodes_.contains(id)) set_place(id, place);
}

NodeId Nodes::directory_of(NodeId id) const {
  const auto node = nodes_.find(id);
  return node == nodes_.end() ? no_node : node->second.place.directory;
}

Result<Entry> Nodes::open_at(const Place& place, NodeId id) const {
  std::string path = place.name;
  for (NodeId above = place.directory; above != root_node;) {
    const auto node = nodes_.find(above);
    // Stale hints may form a cycle, which the length limit breaks.
    if (node == nodes_.end() || path.size() > longest_path) return stale();
    path.insert(0, node->second.place.name + "/");
    above = node->second.place.directory;
  }
  Result<Entry> entry = open_below(root_.fd.get(), path);
  const int error = entry ? 0 : entry.error().os_error;
  if (error == ENOENT || error == ENOTDIR || error == ELOOP || (entry && id_of(*entry) != id)) return stale();
  return entry;
}

Result<Entry> Nodes::open(NodeId id) const {
  if (id == root_node) return open_below(root_.fd.get(), ".");
  const auto node = nodes_.find(id);
  return node == nodes_.end() ? stale() : open_at(node->second.place, id);
}

void Nodes::record_path(const std::string& path) {
  NodeId directory = root_node;
  std::string so_far = ".";
  for (const std::string_view name : split(std::string_view(path).substr(2), '/')) {
    const Result<Entry> entry = open_below(root_.fd.get(), so_far.append("/").append(name));
    if (!entry) return;
    directory = record({directory, std::string(name)}, *entry);
  }
}

Result<Entry> Nodes::search(NodeId id) {
  if (const auto node = nodes_.find(id); node != nodes_.end()) {
    if (!node->second.has_other_names) return stale();
    for (const auto& [place, named] : names_) {
      if (named != id || !open_at(place, id)) continue;
      set_place(id, place);
      return open(id);
    }
  }
  // Cache a miss in advance, so that if the search finds nothing the next request fails at once.
  set_place(id, {});
  nodes_[id].has_other_names = false;
  const TimePoint deadline = Clock::now() + longest_search;
  (void)walk(root_, [&](const Entry& directory, const std::string& path, const Listed& listed) {
    if (Clock::now() > deadline) return Walk::stop;
    if (static_cast<std::uint32_t>(listed.inode) != static_cast<std::uint32_t>(id)) return Walk::go_on;
    const Result<Entry> entry = open_below(directory.fd.get(), std::string(listed.name));
    if (!entry || id_of(*entry) != id) return Walk::go_on;
    record_path(fmt::format("{}/{}", path, listed.name));
    return Walk::stop;
  });
  return open(id);
}

void Nodes::note_own_change(NodeId id, const Entry& entry) {
  const auto node = nodes_.find(id);
  if (node == nodes_.end()) return;
  node->second.own_size = entry.status.st_size;
  node->second.own_time = entry.status.st_ctim;
}

bool Nodes::is_unchanged_since_own_write(NodeId id, const Entry& entry) const {
  const auto node = nodes_.find(id);
  return node != nodes_.end() && node->second.own_size == entry.status.st_size &&
         node->second.own_time.tv_sec == entry.status.st_ctim.tv_sec &&
         node->second.own_time.tv_nsec == entry.status.st_ctim.tv_nsec;
}

bool Nodes::is_full() const { return bytes_ > max_bytes; }

void Nodes::clear() {
  nodes_.clear();
  names_.clear();
  bytes_ = 0;
}

}  // namespace envd::mounts
