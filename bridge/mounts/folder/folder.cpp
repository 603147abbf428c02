#include "bridge/mounts/folder/folder.hpp"

#include <linux/falloc.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cstdio>

#include "base/secret.hpp"
#include "base/text.hpp"

namespace envd::mounts {
namespace {

constexpr mode_t allowed_bits = 01777;
constexpr const char* stat_attribute = "user.envd.stat";  // "UID:GID:MODE", the last in octal

struct Remembered {
  Owner owner;
  mode_t mode;
};

// Linux allows user.* extended attributes only on directories and regular files.
bool can_remember(const Entry& entry) { return entry.is_directory() || S_ISREG(entry.status.st_mode); }

Remembered recall(const Entry& entry) {
  std::array<char, 64> text{};
  if (can_remember(entry)) ::getxattr(entry.proc_path().c_str(), stat_attribute, text.data(), text.size() - 1);
  const std::vector<std::string_view> fields = split(text.data(), ':');
  if (fields.size() != 3) return {{}, entry.status.st_mode & allowed_bits};
  return {{parse_integer<uid_t>(fields[0]).value_or(unset_id), parse_integer<gid_t>(fields[1]).value_or(unset_id)},
          parse_integer<mode_t>(fields[2], 8).value_or(0) & allowed_bits};
}

Result<> check(long outcome, std::string_view call) {
  if (outcome < 0) return os_error(errno, "{}", call);
  return {};
}

Result<> remember(const Entry& entry, Remembered what) {
  if (!can_remember(entry)) return {};
  const std::string text = fmt::format("{}:{}:{:o}", what.owner.uid, what.owner.gid, what.mode & allowed_bits);
  return check(::setxattr(entry.proc_path().c_str(), stat_attribute, text.data(), text.size(), 0), "store the owner");
}

// The quota that removing this name frees.
std::uint64_t cost_of(const Result<Entry>& entry) {
  if (!entry) return 0;
  const bool is_last_name = S_ISREG(entry->status.st_mode) && entry->status.st_nlink == 1;
  return quota_unit + (is_last_name ? quota_cost(entry->status.st_size) : 0);
}

// Runs `call`, and on EACCES retries with owner read and write permission added temporarily. The guest's kernel has
// checked permissions already: its root may write anywhere, and git writes to open files that it has made read-only.
// This grants nothing new, since an owner may change the mode anyway.
template <class Call>
long as_owner(std::initializer_list<const Entry*> entries, Call call) {
  long outcome = call();
  if (outcome >= 0 || errno != EACCES) return outcome;
  const auto set_modes = [&](mode_t added) {
    for (const Entry* entry : entries) {
      const mode_t mode = entry->status.st_mode;
      const mode_t kept = entry->is_directory() ? allowed_bits | S_ISGID : allowed_bits;
      if ((mode & (S_IRUSR | S_IWUSR)) != (S_IRUSR | S_IWUSR))
        ::chmod(entry->proc_path().c_str(), (mode & kept) | added);
    }
  };
  set_modes(S_IRUSR | S_IWUSR);
  outcome = call();
  const int error = errno;
  set_modes(0);
  errno = error;
  return outcome;
}

Result<> link_to(const Entry& file, const Entry& directory, const std::string& name) {
  const std::string path = file.proc_path();
  const auto link = [&] {
    return ::linkat(AT_FDCWD, path.c_str(), directory.fd.get(), name.c_str(), AT_SYMLINK_FOLLOW);
  };
  return check(as_owner({&directory}, link), "link");
}

}  // namespace

Result<> Folder::check_writable() const {
  if (read_only_) return os_error(EROFS, "change the folder");
  return {};
}

Result<> Folder::check_change(const std::string& name) const {
  TRY(check_writable());
  return check_name(name);
}

Result<> Folder::charge(std::uint64_t bytes, std::uint64_t freed) {
  return quota_ ? quota_->charge(root_, bytes, freed) : Result<>();
}

void Folder::refund(std::uint64_t bytes) {
  if (quota_) quota_->refund(bytes);
}

Result<> Folder::charge_growth(Entry& opened, std::optional<off_t> offset, std::uint64_t length) {
  if (offset.value_or(0) < 0 || length > INT64_MAX) return os_error(EINVAL, "check the range");
  if (!quota_) return {};
  TRY(opened.refresh());
  const std::uint64_t before = quota_cost(opened.status.st_size);
  const std::uint64_t end = std::min<std::uint64_t>(offset.value_or(opened.status.st_size) + length, INT64_MAX);
  return charge(std::max(before, quota_cost(end)) - before);
}

// A volume's files always keep owner permissions on the host, whatever mode the guest sees.
mode_t Folder::stored_mode(mode_t mode) const {
  const mode_t own = S_ISDIR(mode) ? S_IRWXU : S_IRUSR | S_IWUSR;
  return (mode & allowed_bits) | (quota_ ? own : 0);
}

Result<Entry> Folder::child(const Entry& directory, const std::string& name) const {
  TRY(check_name(name));
  return open_below(directory.fd.get(), name);
}

Attributes Folder::remembered(const Entry& entry) const {
  const Remembered known = quota_ ? recall(entry) : Remembered{{}, entry.status.st_mode & allowed_bits};
  return {known.owner, known.mode};
}

struct stat Folder::shown(const Entry& entry) const {
  struct stat status = entry.status;
  const Attributes known = remembered(entry);
  status.st_uid = known.owner.uid == unset_id ? default_owner.uid : known.owner.uid;
  status.st_gid = known.owner.gid == unset_id ? default_owner.gid : known.owner.gid;
  status.st_mode = (status.st_mode & S_IFMT) | *known.mode;
  return status;
}

Result<struct statvfs> Folder::space() {
  struct statvfs space{};
  TRY(check(::fstatvfs(root_.fd.get(), &space), "statfs"));
  if (!quota_) return space;
  const Quota::Turn turn(quota());
  TRY_LET(used, quota_->usage(root_));
  const std::uint64_t left = quota_->limit() - std::min(used, quota_->limit());
  space.f_bavail = std::min(left, space.f_bavail * space.f_frsize) / quota_unit;
  space.f_bfree = space.f_ffree = left / quota_unit;
  space.f_blocks = space.f_files = quota_->limit() / quota_unit;
  space.f_bsize = space.f_frsize = quota_unit;
  return space;
}

Result<Entry> Folder::make(const Entry& directory, const std::string& name, const NewFile& file) {
  TRY(check_change(name));
  const mode_t type = file.mode & S_IFMT;
  if (type != S_IFDIR && type != S_IFLNK && type != S_IFREG && type != S_IFIFO && type != S_IFSOCK) {
    return os_error(EPERM, "make a device");
  }
  const Quota::Turn turn(quota());
  TRY(charge(quota_unit));
  const auto create = [&, parent = directory.fd.get()] {
    if (type == S_IFDIR) return ::mkdirat(parent, name.c_str(), stored_mode(file.mode));
    if (type == S_IFLNK) return ::symlinkat(file.target.c_str(), parent, name.c_str());
    return ::mknodat(parent, name.c_str(), type | stored_mode(file.mode), 0);
  };
  TRY(check(as_owner({&directory}, create), "create"));
  TRY_LET(made, child(directory, name));
  if (quota_) TRY(remember(made, {file.owner, file.mode}));
  return std::move(made);
}

Result<Entry> Folder::make_unnamed(const Entry& directory) {
  TRY(check_writable());
  TRY_LET(file, open_at(directory.fd.get(), ".", O_TMPFILE | O_RDWR, 0600));
  return Entry::of(std::move(file));
}

// linkat cannot replace an existing name, so replacing links a temporary name and renames it.
Result<> Folder::publish(const Entry& file, const Entry& directory, const std::string& name, bool replaces) {
  TRY(check_change(name));
  const Quota::Turn turn(quota());
  const Result<Entry> old = child(directory, name);
  TRY(charge(quota_unit + quota_cost(file.status.st_size), replaces ? cost_of(old) : 0));
  if (!old || !replaces) return link_to(file, directory, name);
  const std::string staged = ".envd-upload-" + random_id(12);
  TRY(link_to(file, directory, staged));
  Result<> renamed = check(::renameat(directory.fd.get(), staged.c_str(), directory.fd.get(), name.c_str()), "replace");
  if (!renamed) ::unlinkat(directory.fd.get(), staged.c_str(), 0);
  if (renamed) refund(cost_of(old));
  return renamed;
}

// Privileged files cannot be hard-linked, since the link would survive the host's replacing the original.
Result<> Folder::link(const Entry& file, const Entry& directory, const std::string& name) {
  TRY(check_change(name));
  if (file.status.st_nlink == 0) return os_error(ENOENT, "link");
  const mode_t mode = file.status.st_mode;
  const bool has_capability = ::getxattr(file.proc_path().c_str(), "security.capability", nullptr, 0) > 0;
  if (has_capability || (mode & (S_ISUID | S_ISGID)) != 0 || S_ISCHR(mode) || S_ISBLK(mode)) {
    return os_error(EPERM, "link a privileged file");
  }
  const Quota::Turn turn(quota());
  TRY(charge(quota_unit));
  return link_to(file, directory, name);
}

Result<> Folder::remove(const Entry& directory, const std::string& name, int flags) {
  TRY(check_change(name));
  const Quota::Turn turn(quota());
  const std::uint64_t cost = quota_ ? cost_of(child(directory, name)) : 0;
  TRY(check(as_owner({&directory}, [&] { return ::unlinkat(directory.fd.get(), name.c_str(), flags); }), "remove"));
  refund(cost);
  return {};
}

Result<> Folder::rename(const Entry& from, const std::string& name, const Entry& to, const std::string& new_name,
                        unsigned flags) {
  TRY(check_change(name));
  TRY(check_name(new_name));
  // RENAME_WHITEOUT is rejected, since it creates a device node.
  if ((flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE)) != 0) return os_error(EINVAL, "rename");
  const Quota::Turn turn(quota());
  const std::uint64_t cost = quota_ && flags == 0 ? cost_of(child(to, new_name)) : 0;
  const auto move = [&] { return ::renameat2(from.fd.get(), name.c_str(), to.fd.get(), new_name.c_str(), flags); };
  TRY(check(as_owner({&from, &to}, move), "rename"));
  // Renaming one hard link onto another of the same file does nothing, so refund only if the source is gone.
  if (cost > 0 && !child(from, name)) refund(cost);
  return {};
}

Result<Entry> Folder::open(const Entry& file, int access) const {
  if (access != O_RDONLY) TRY(check_writable());
  if (!S_ISREG(file.status.st_mode)) return os_error(file.is_directory() ? EISDIR : EINVAL, "open");
  const std::string path = file.proc_path();
  const auto reopen = [&] { return ::open(path.c_str(), access | O_NONBLOCK | O_CLOEXEC); };
  Fd opened(static_cast<int>(read_only_ ? reopen() : as_owner({&file}, reopen)));
  if (!opened) return os_error(errno, "open");
  return Entry::of(std::move(opened));
}

Result<std::size_t> Folder::write(Entry& opened, std::string_view data, std::optional<off_t> offset) {
  TRY(check_writable());
  const Quota::Turn turn(quota());
  TRY(charge_growth(opened, offset, data.size()));
  const iovec piece{const_cast<char*>(data.data()), data.size()};
  const ssize_t count = ::pwritev2(opened.fd.get(), &piece, 1, offset.value_or(0), offset ? 0 : RWF_APPEND);
  TRY(check(count, "write"));
  return static_cast<std::size_t>(count);
}

Result<> Folder::resize(Entry& opened, off_t size) {
  TRY(check_writable());
  const Quota::Turn turn(quota());
  TRY(charge_growth(opened, size, 0));
  TRY(check(::ftruncate(opened.fd.get(), size), "truncate"));
  if (opened.status.st_nlink > 0 && size < opened.status.st_size)
    refund(quota_cost(opened.status.st_size) - quota_cost(size));
  return {};
}

// Preallocating past the end of a file (FALLOC_FL_KEEP_SIZE) is rejected, since the quota counts file sizes.
Result<> Folder::allocate(Entry& opened, int mode, off_t offset, off_t length) {
  TRY(check_writable());
  if (mode != 0 && mode != (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)) return os_error(EOPNOTSUPP, "allocate");
  const Quota::Turn turn(quota());
  if (mode == 0) TRY(charge_growth(opened, offset, length));
  return check(::fallocate(opened.fd.get(), mode, offset, length), "allocate");
}

Result<> Folder::set_mode(const Entry& entry, mode_t mode) {
  TRY(check_writable());
  if (S_ISLNK(entry.status.st_mode)) return os_error(EOPNOTSUPP, "set a link's mode");
  // Preserve a host directory's setgid bit, which the guest cannot see.
  const mode_t kept = entry.is_directory() ? entry.status.st_mode & S_ISGID : 0;
  const mode_t stored = stored_mode((entry.status.st_mode & S_IFMT) | (mode & allowed_bits));
  TRY(check(::chmod(entry.proc_path().c_str(), stored | kept), "chmod"));
  return quota_ ? remember(entry, {recall(entry).owner, mode}) : Result<>();
}

// In a host folder it succeeds and does nothing, so that tar and cp -p work as root.
Result<> Folder::set_owner(const Entry& entry, Owner owner) {
  TRY(check_writable());
  if (!quota_) return {};
  Remembered known = recall(entry);
  if (owner.uid != unset_id) known.owner.uid = owner.uid;
  if (owner.gid != unset_id) known.owner.gid = owner.gid;
  return remember(entry, known);
}

Result<> Folder::set_times(const Entry& entry, std::array<timespec, 2> times) {
  TRY(check_writable());
  return check(::utimensat(AT_FDCWD, entry.proc_path().c_str(), times.data(), 0), "set the times");
}

}  // namespace envd::mounts
