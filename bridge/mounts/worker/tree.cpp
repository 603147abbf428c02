#include "bridge/mounts/worker/tree.hpp"

namespace envd::mounts {
namespace {

constexpr double watched_validity = 60;
constexpr double unwatched_validity = 1;
constexpr off_t attributes_only = -1;

bool is_stale(const Result<Entry>& entry) { return !entry && entry.error().os_error == ESTALE; }

}  // namespace

Tree::Tree(Folder served, fuse_session* session, std::function<void()> refresh)
    : folder(std::move(served)), session_(session), refresh_(std::move(refresh)) {
  if (folder.quota()) folder.quota()->unlisted_cost = [this] { return held.cost_of_deleted(); };
}

// A held descriptor is used only for a deleted file, so one that the host moved out of the folder is unreachable.
Result<Entry> Tree::find(NodeId id) {
  HeldFiles::Held* const file = held.find(id);
  Result<Entry> entry = nodes.open(id);
  if (file && entry) file->is_deleted = false;
  if (!is_stale(entry)) return entry;
  if (file && file->entry.refresh() && (file->is_deleted || file->entry.status.st_nlink == 0)) {
    file->is_deleted = true;
    TRY_LET(copy, duplicate(file->entry.fd.get()));
    return Entry{std::move(copy), file->entry.status};
  }
  report_changes();  // it may just have been renamed
  entry = nodes.open(id);
  return is_stale(entry) ? nodes.search(id) : std::move(entry);
}

Result<Entry> Tree::find_directory(NodeId id) {
  TRY_LET(directory, find(id));
  if (!directory.is_directory()) return os_error(ENOTDIR, "find the directory");
  watches.add(id, directory);
  return std::move(directory);
}

Result<Entry*> Tree::open(NodeId id, int access) {
  TRY_LET(entry, find(id));
  HeldFiles::Held* file = held.find(id);
  if (file && (file->access == access || file->access == O_RDWR)) return &file->entry;
  TRY_LET(opened, folder.open(entry, access));
  return &held.hold(id, std::move(opened), access).entry;
}

// inotify misses writes through another hard link or through mmap, so files with several links or a recent change get a
// short cache timeout.
double Tree::validity(NodeId id, const Entry& entry) const {
  const bool is_watched = watches.covers(entry.is_directory() ? id : nodes.directory_of(id));
  const bool is_quiet = entry.status.st_nlink == 1 && Timestamp::now().seconds - entry.status.st_ctim.tv_sec > 2;
  return is_watched && (entry.is_directory() || is_quiet) ? watched_validity : unwatched_validity;
}

fuse_entry_param Tree::describe(const Place& place, const Entry& entry) {
  const NodeId id = nodes.record(place, entry);
  return {.ino = id,
          .attr = folder.shown(entry),
          .attr_timeout = validity(id, entry),
          .entry_timeout = watches.covers(place.directory) ? watched_validity : unwatched_validity};
}

fuse_entry_param Tree::describe_absent(const Place& place) {
  if (!watches.covers(place.directory)) return {.entry_timeout = unwatched_validity};
  nodes.record_absent(place);
  return {.entry_timeout = watched_validity};
}

void Tree::keep(NodeId id, Entry entry) {
  if (!entry.is_directory() && !held.find(id)) held.hold(id, std::move(entry), O_PATH);
}

// A file with several hard links counts as deleted once the name that the guest used last is gone.
void Tree::note_removal(const Place& place, Result<Entry> before) {
  nodes.forget_name(place);
  if (!before) return;
  const NodeId id = Nodes::id_of(*before);
  // A directory that still exists must not be held, or it could be used after the host has moved it out.
  if (nodes.open(id) || !before->refresh() || (before->is_directory() && before->status.st_nlink > 0)) return;
  HeldFiles::Held* file = held.find(id);
  (file ? *file : held.hold(id, std::move(*before), O_PATH)).is_deleted = true;
}

void Tree::confirm(const Place& place, NodeId id) {
  const Result<Entry> directory = find_directory(place.directory);
  if (!directory || !check_name(place.name)) return;
  Result<Entry> entry = folder.child(*directory, place.name);
  if (entry && Nodes::id_of(*entry) == id) {
    nodes.record(place, *entry);
    keep(id, std::move(*entry));
    return;
  }
  ::fuse_lowlevel_notify_inval_entry(session_, place.directory, place.name.c_str(), place.name.size());
}

// Keep the node of a file that still has a name: the guest may have looked it up again after sending this FORGET.
void Tree::forget(NodeId id) {
  HeldFiles::Held* file = held.find(id);
  if (file && file->entry.refresh() && file->entry.status.st_nlink == 0) nodes.forget_node(id);
  held.release(id);
}

void Tree::report_changes() {
  const Watches::Changes changes = watches.take_changes();
  if (changes.are_incomplete) refresh_();
  for (const Place& place : changes.places) report_change(place);
}

// The guest's own changes cause inotify events too. An entry that is still correct must not be invalidated: for a
// directory, that would break the processes that have it as their cwd.
void Tree::report_change(const Place& place) {
  const Result<Entry> directory = nodes.open(place.directory);
  const Result<Entry> entry = directory ? folder.child(*directory, place.name) : directory.error();
  const NodeId now = entry ? Nodes::id_of(*entry) : no_node;
  const std::optional<NodeId> told = nodes.told(place);
  if (now != no_node && told == now) {
    const bool keeps_content = entry->is_directory() || nodes.is_unchanged_since_own_write(now, *entry);
    ::fuse_lowlevel_notify_inval_inode(session_, now, keeps_content ? attributes_only : 0, 0);
    return;
  }
  ::fuse_lowlevel_notify_inval_inode(session_, place.directory, told.value_or(no_node) == now ? attributes_only : 0, 0);
  if (told && told != now) {
    ::fuse_lowlevel_notify_inval_entry(session_, place.directory, place.name.c_str(), place.name.size());
    nodes.forget_name(place);
  }
  if (now == no_node) return;
  nodes.move(now, place);
  ::fuse_lowlevel_notify_inval_inode(session_, now, 0, 0);
}

void Tree::release_excess() {
  if (!folder.quota()) return;
  std::uint64_t room = folder.quota()->limit();
  for (const auto& [id, entry] : held.deleted()) {
    if (const std::uint64_t cost = quota_cost(entry->status.st_size); cost <= room) {
      room -= cost;
    } else {
      held.release(id);
    }
  }
}

void Tree::start_over_if_full() {
  if (!nodes.is_full()) return;
  nodes.clear();
  watches.clear();
  refresh_();
}

}  // namespace envd::mounts
