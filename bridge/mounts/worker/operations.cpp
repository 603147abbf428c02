#include "bridge/mounts/worker/operations.hpp"

#include <dirent.h>

#include <algorithm>
#include <climits>
#include <cstdio>

#include "rpc/mounts.hpp"

namespace envd::mounts {
namespace {

// An operation replies itself, or gives the error to reply with.
struct Request {
  Owner owner() const { return {::fuse_req_ctx(raw)->uid, ::fuse_req_ctx(raw)->gid}; }
  // Whether this request is a resend, which a worker that died may have performed already.
  bool is_in_doubt() const { return static_cast<std::uint32_t>(::fuse_req_ctx(raw)->pid) == maybe_executed_pid; }
  // Whether the operation succeeded, or is a resend that failed with the error that repeating it would give.
  template <class T>
  bool is_done(const Result<T>& outcome, int if_repeated) const {
    return outcome || (is_in_doubt() && outcome.error().os_error == if_repeated);
  }
  Result<> succeed() const {
    ::fuse_reply_err(raw, 0);
    return {};
  }
  Result<> reply(const fuse_entry_param& entry) const {
    ::fuse_reply_entry(raw, &entry);
    return {};
  }

  fuse_req_t raw;
  Tree& tree;
  Folder& folder;
};

std::optional<Tree>& tree_of(fuse_req_t raw) { return static_cast<Served*>(::fuse_req_userdata(raw))->tree; }

template <auto operation, class... Arguments>
void serve(fuse_req_t raw, Arguments... arguments) {
  std::optional<Tree>& tree = tree_of(raw);
  const Result<> outcome = tree ? operation(Request{raw, *tree, tree->folder}, arguments...) : os_error(EIO, "serve");
  if (!outcome) ::fuse_reply_err(raw, outcome.error().os_error != 0 ? outcome.error().os_error : EIO);
}

Result<> look_up(Request request, NodeId parent, const char* name) {
  TRY_LET(directory, request.tree.find_directory(parent));
  Result<Entry> entry = request.folder.child(directory, name);
  if (!entry && entry.error().os_error == ENOENT) return request.reply(request.tree.describe_absent({parent, name}));
  TRY(entry);
  const fuse_entry_param found = request.tree.describe({parent, name}, *entry);
  request.tree.keep(found.ino, std::move(*entry));
  return request.reply(found);
}

void forget(fuse_req_t raw, NodeId id, std::uint64_t) {
  if (std::optional<Tree>& tree = tree_of(raw)) tree->forget(id);
  ::fuse_reply_none(raw);
}

Result<> get_attributes(Request request, NodeId id, fuse_file_info*) {
  TRY_LET(entry, request.tree.find(id));
  const struct stat status = request.folder.shown(entry);
  ::fuse_reply_attr(request.raw, &status, request.tree.validity(id, entry));
  return {};
}

Result<> set_attributes(Request request, NodeId id, struct stat* wanted, int fields, fuse_file_info*) {
  const auto has = [&](int field) { return (fields & field) != 0; };
  const auto time = [&](int given, int now, timespec value) {
    return has(given) && !has(now) ? value : timespec{.tv_nsec = has(now) ? UTIME_NOW : UTIME_OMIT};
  };
  TRY_LET(entry, request.tree.find(id));
  if (has(FUSE_SET_ATTR_SIZE)) {
    TRY_LET(file, request.tree.open(id, O_RDWR));
    TRY(request.folder.resize(*file, wanted->st_size));
  }
  if (has(FUSE_SET_ATTR_MODE)) TRY(request.folder.set_mode(entry, wanted->st_mode));
  if (has(FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)) {
    TRY(request.folder.set_owner(entry, {has(FUSE_SET_ATTR_UID) ? wanted->st_uid : unset_id,
                                         has(FUSE_SET_ATTR_GID) ? wanted->st_gid : unset_id}));
  }
  // A truncation has set the time already, and needs no ownership for that.
  if (has(FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME) && !has(FUSE_SET_ATTR_SIZE)) {
    TRY(request.folder.set_times(entry, {time(FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, wanted->st_atim),
                                         time(FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, wanted->st_mtim)}));
  }
  return get_attributes(request, id, nullptr);
}

// The guest's kernel resolves the target in its own filesystem; the host never follows it.
Result<> read_link(Request request, NodeId id) {
  TRY_LET(link, request.tree.find(id));
  std::array<char, PATH_MAX> target{};
  if (::readlinkat(link.fd.get(), "", target.data(), target.size() - 1) < 0) return os_error(errno, "readlink");
  ::fuse_reply_readlink(request.raw, target.data());
  return {};
}

Result<fuse_entry_param> make(const Request& request, const Place& place, mode_t mode, const char* target = "") {
  TRY_LET(directory, request.tree.find_directory(place.directory));
  Result<Entry> made = request.folder.make(directory, place.name, {mode, request.owner(), target});
  if (!made && request.is_done(made, EEXIST)) made = request.folder.child(directory, place.name);
  TRY(made);
  return request.tree.describe(place, *made);
}

Result<> make_node(Request request, NodeId parent, const char* name, mode_t mode, dev_t) {
  TRY_LET(made, make(request, {parent, name}, mode));
  return request.reply(made);
}

Result<> make_directory(Request request, NodeId parent, const char* name, mode_t mode) {
  return make_node(request, parent, name, S_IFDIR | (mode & ~S_IFMT), 0);
}

Result<> make_symlink(Request request, const char* target, NodeId parent, const char* name) {
  TRY_LET(made, make(request, {parent, name}, S_IFLNK, target));
  return request.reply(made);
}

Result<> create(Request request, NodeId parent, const char* name, mode_t mode, fuse_file_info* file) {
  const Result<fuse_entry_param> made = make(request, {parent, name}, S_IFREG | (mode & ~S_IFMT));
  // Another process has just created it. ESTALE makes the kernel look it up again, and open it with the usual checks.
  if (!made && made.error().os_error == EEXIST && (file->flags & O_EXCL) == 0) return os_error(ESTALE, "create");
  TRY(made);
  file->keep_cache = 1;
  ::fuse_reply_create(request.raw, &*made, file);
  return {};
}

Result<> make_hard_link(Request request, NodeId id, NodeId parent, const char* name) {
  TRY_LET(file, request.tree.find(id));
  TRY_LET(directory, request.tree.find_directory(parent));
  const Result<> linked = request.folder.link(file, directory, name);
  if (!request.is_done(linked, EEXIST)) return linked.error();
  TRY_LET(entry, request.folder.child(directory, name));
  return request.reply(request.tree.describe({parent, name}, entry));
}

template <int flags>
Result<> remove(Request request, NodeId parent, const char* name) {
  TRY_LET(directory, request.tree.find_directory(parent));
  Result<Entry> before = request.folder.child(directory, name);
  const Result<> removed = request.folder.remove(directory, name, flags);
  if (!request.is_done(removed, ENOENT)) return removed.error();
  request.tree.note_removal({parent, name}, std::move(before));
  return request.succeed();
}

Result<> rename(Request request, NodeId parent, const char* name, NodeId new_parent, const char* new_name,
                unsigned flags) {
  // A resent RENAME_EXCHANGE fails, since there is no way to tell whether it was already done.
  if (request.is_in_doubt() && (flags & RENAME_EXCHANGE) != 0) return os_error(EIO, "exchange");
  TRY_LET(from, request.tree.find_directory(parent));
  TRY_LET(to, request.tree.find_directory(new_parent));
  Result<Entry> before = request.folder.child(to, new_name);
  const Result<> renamed = request.folder.rename(from, name, to, new_name, flags);
  if (!request.is_done(renamed, ENOENT)) return renamed.error();
  if (flags == 0) request.tree.note_removal({new_parent, new_name}, std::move(before));
  const auto note = [&](const Entry& directory, const Place& place) {
    request.tree.nodes.forget_name(place);
    if (const Result<Entry> entry = request.folder.child(directory, place.name))
      request.tree.nodes.record(place, *entry);
  };
  note(to, {new_parent, new_name});
  if ((flags & RENAME_EXCHANGE) != 0) {
    note(from, {parent, name});
  } else {
    request.tree.nodes.forget_name({parent, name});
  }
  return request.succeed();
}

Result<> read(Request request, NodeId id, std::size_t size, off_t offset, fuse_file_info*) {
  TRY_LET(file, request.tree.open(id, O_RDONLY));
  static Buffer buffer(largest_mount_transfer);
  const ssize_t count = ::pread(file->fd.get(), buffer.space().data(), std::min(size, buffer.size()), offset);
  if (count < 0) return os_error(errno, "read");
  ::fuse_reply_buf(request.raw, buffer.space().data(), count);
  return {};
}

bool has_at(const Entry& file, std::string_view data, off_t offset) {
  Buffer found(data.size());
  const ssize_t count = ::pread(file.fd.get(), found.space().data(), found.size(), offset);
  return count >= 0 && found.first(count) == data;
}

// An append goes to the host's end of the file, which another writer may have moved.
Result<> write(Request request, NodeId id, const char* bytes, std::size_t size, off_t offset, fuse_file_info* info) {
  TRY_LET(file, request.tree.open(id, O_RDWR));
  const std::string_view data(bytes, size);
  const bool appends = (info->flags & O_APPEND) != 0 && !(request.is_in_doubt() && has_at(*file, data, offset));
  TRY_LET(count, request.folder.write(*file, data, appends ? std::nullopt : std::optional(offset)));
  TRY(file->refresh());
  if (!appends || file->status.st_size - static_cast<off_t>(count) == offset)
    request.tree.nodes.note_own_change(id, *file);
  ::fuse_reply_write(request.raw, count);
  return {};
}

Result<> allocate(Request request, NodeId id, int mode, off_t offset, off_t length, fuse_file_info*) {
  TRY_LET(file, request.tree.open(id, O_RDWR));
  TRY(request.folder.allocate(*file, mode, offset, length));
  return request.succeed();
}

Result<> sync_file(Request request, NodeId id, int data_only, fuse_file_info*) {
  TRY_LET(file, request.tree.open(id, O_RDONLY));
  if ((data_only != 0 ? ::fdatasync(file->fd.get()) : ::fsync(file->fd.get())) < 0) return os_error(errno, "fsync");
  return request.succeed();
}

Result<> sync_names(Request request, NodeId id, int, fuse_file_info*) {
  TRY_LET(directory, request.tree.find_directory(id));
  TRY(sync_directory(directory));
  return request.succeed();
}

// Each name comes with its attributes, which spares the guest a request for each.
Result<> read_directory(Request request, NodeId id, std::size_t size, off_t offset, fuse_file_info*) {
  TRY_LET(directory, request.tree.find_directory(id));
  std::string page(std::min<std::size_t>(size, 128 << 10), '\0');
  std::size_t used = 0;
  TRY(list(directory, offset, [&](const Listed& listed) {
    const std::string name(listed.name);
    const std::size_t needed = ::fuse_add_direntry_plus(request.raw, nullptr, 0, name.c_str(), nullptr, 0);
    if (needed > page.size() - used) return false;
    // "." and "..", and entries that cannot be opened, are returned without attributes.
    fuse_entry_param entry{};
    entry.attr.st_ino = listed.inode;
    entry.attr.st_mode = DTTOIF(listed.type);
    if (const Result<Entry> child = request.folder.child(directory, name))
      entry = request.tree.describe({id, name}, *child);
    used += ::fuse_add_direntry_plus(request.raw, &page[used], needed, name.c_str(), &entry, listed.next);
    return true;
  }));
  ::fuse_reply_buf(request.raw, page.data(), used);
  return {};
}

Result<> get_space(Request request, NodeId) {
  TRY_LET(space, request.folder.space());
  ::fuse_reply_statfs(request.raw, &space);
  return {};
}

}  // namespace

fuse_lowlevel_ops tree_operations() {
  return {.lookup = serve<look_up>,
          .forget = forget,
          .getattr = serve<get_attributes>,
          .setattr = serve<set_attributes>,
          .readlink = serve<read_link>,
          .mknod = serve<make_node>,
          .mkdir = serve<make_directory>,
          .unlink = serve<remove<0>>,
          .rmdir = serve<remove<AT_REMOVEDIR>>,
          .symlink = serve<make_symlink>,
          .rename = serve<rename>,
          .link = serve<make_hard_link>,
          .read = serve<read>,
          .write = serve<write>,
          .fsync = serve<sync_file>,
          .fsyncdir = serve<sync_names>,
          .statfs = serve<get_space>,
          .create = serve<create>,
          .fallocate = serve<allocate>,
          .readdirplus = serve<read_directory>};
}

}  // namespace envd::mounts
