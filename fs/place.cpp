#include "fs/place.hpp"

#include <sys/inotify.h>

#include <array>
#include <cstdio>

#include "fs/create.hpp"
#include "fs/link_owners.hpp"
#include "fs/path.hpp"

namespace envd::fs {
namespace {

constexpr mode_t privilege_bits = S_ISUID | S_ISGID;

// Clearing setuid and setgid needs no ownership, since any user who may write a file clears them by writing.
bool needs_owner(mode_t old_mode, mode_t mode) {
  return (old_mode & 07777) != (mode & 07777) && (old_mode & 07777 & ~privilege_bits) != (mode & 07777);
}

}  // namespace

Inode::Inode(std::shared_ptr<const Fd> fd, std::shared_ptr<const LinkOwners> link_owners, bool is_directory)
    : fd_(std::move(fd)), link_owners_(std::move(link_owners)), is_directory_(is_directory) {}

Result<> Inode::must_own(std::string_view path) const {
  if (is_new_ || link_owners_->empty()) return {};
  TRY_LET(now, status(path));
  return link_owners_->must_own(now, path);
}

Result<> Inode::set_mode(mode_t mode, std::string_view path) const {
  TRY_LET(now, status(path));
  if (is_directory_ || needs_owner(now.st_mode, mode)) TRY(must_own(path));
  if (!is_directory_) {
    ::fchmod(fd_->get(), mode);
  } else if (::fchmodat(fd_->get(), ".", mode, 0) < 0 && errno == EACCES) {
    ::chmod(descriptor_path(fd_->get()).c_str(), mode);  // even "." needs search permission
  }
  return {};
}

Result<> Inode::set_owner(Owner owner, std::string_view path) const {
  TRY(must_own(path));
  TRY(fs::set_owner(fd_->get(), owner, path));
  return {};
}

Result<> Inode::set_modified(timespec time, std::string_view path) const {
  TRY(must_own(path));
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, time}};
  is_directory_ ? ::utimensat(fd_->get(), ".", times.data(), 0) : ::futimens(fd_->get(), times.data());
  return {};
}

File::File(Fd fd, std::shared_ptr<const LinkOwners> link_owners)
    : Inode(std::make_shared<const Fd>(std::move(fd)), std::move(link_owners), false) {}

Directory::Directory(std::shared_ptr<const Fd> fd, std::shared_ptr<const LinkOwners> link_owners)
    : Inode(std::move(fd), std::move(link_owners), true) {}

Place Directory::at(std::string name, std::string path) const { return {*this, std::move(name), std::move(path)}; }

Result<Directory> Directory::below(std::string_view relative) const {
  Directory current = *this;
  for (const std::string_view name : components(relative)) {
    TRY_LET(next, current.at(std::string(name), std::string(name)).enter());
    current = std::move(next);
  }
  return current;
}

Result<Fd> Directory::open_to_read(std::string_view path) const {
  TRY(link_owners_->may_access(fd_->get(), R_OK | X_OK, path));
  return open_name(fd_->get(), ".", O_RDONLY | O_DIRECTORY, path);
}

Result<> Directory::for_each_name(const std::function<void(std::string_view, unsigned char)>& visit,
                                  std::string_view path) const {
  TRY_LET(readable, open_to_read(path));
  if (const int error = envd::for_each_name(readable.get(), visit)) return path_error(error, "list", path);
  return {};
}

Result<int> Directory::watch(int inotify, std::uint32_t mask, const std::string& real_path) const {
  TRY(link_owners_->may_access(fd_->get(), R_OK | X_OK, real_path));
  int wd = ::inotify_add_watch(inotify, descriptor_path(fd_->get()).c_str(), mask);
  if (wd < 0 && errno == ENOENT && !real_path.empty() && link_owners_->empty()) {
    wd = ::inotify_add_watch(inotify, real_path.c_str(), mask | IN_DONT_FOLLOW);
  }
  if (wd < 0) return os_error(errno, "cannot watch a directory");
  return wd;
}

Result<> Directory::copy_attributes_of(const Directory& original, std::string_view path) const {
  TRY(must_own(path));
  TRY_LET(from, original.open_to_read(path));
  TRY_LET(to, open_name(fd_->get(), ".", O_RDONLY | O_DIRECTORY, path));
  return copy_attributes(from.get(), to.get(), WithMetadata::yes, path);
}

Place::Place(Directory directory, std::string name, std::string path)
    : directory_(std::move(directory)), name_(std::move(name)), path_(std::move(path)) {}

bool Place::is_restricted() const { return !link_owners().empty(); }

// These checks skip a directory that this request created: the link owners could have created and filled it too,
// whatever owner it was given.
Result<> Place::may_search() const {
  return directory_.is_new_ ? Result<>() : link_owners().may_access(parent(), X_OK, path_);
}

Result<> Place::may_create() const {
  return directory_.is_new_ ? Result<>() : link_owners().may_access(parent(), W_OK | X_OK, path_);
}

Result<> Place::may_change_name() const {
  return directory_.is_new_ ? Result<>() : link_owners().may_change_name(parent(), name_, path_);
}

Result<> Place::may_access(int access) const {
  if (!is_restricted()) return {};
  TRY(may_search());
  TRY_LET(unopened, open_name(parent(), name_, O_PATH, path_));
  return link_owners().may_access(unopened.get(), access, path_);
}

Result<struct stat> Place::status() const {
  TRY(may_search());
  return status_at(parent(), name_, path_);
}

Result<std::string> Place::read_link() const {
  TRY(may_search());
  return fs::read_link(parent(), name_, path_);
}

Result<Metadata> Place::metadata(const std::string& real_path) const {
  if (!may_have_metadata(parent(), name_, real_path)) return Metadata();
  TRY_LET(file, open(O_RDONLY));
  return read_metadata(file.fd());
}

Filesystem Place::filesystem() const {
  const auto unopened = may_search() ? open_name(parent(), name_, O_PATH, path_) : Fd();
  return filesystem_of(unopened ? unopened->get() : -1);
}

Result<File> Place::open(int access) const {
  const int wanted = access == O_RDONLY ? R_OK : W_OK;
  TRY(may_access(wanted));  // check first: opening a device can have side effects
  TRY_LET(opened, open_name(parent(), name_, (access == O_RDONLY ? O_RDONLY : O_WRONLY) | O_NONBLOCK, path_));
  TRY(link_owners().may_access(opened.get(), wanted, path_));
  return File(std::move(opened), directory_.link_owners_);
}

Result<Directory> Place::enter() const {
  TRY(may_search());
  TRY_LET(opened, open_name(parent(), name_, O_PATH | O_DIRECTORY, path_));
  return Directory(std::make_shared<const Fd>(std::move(opened)), directory_.link_owners_);
}

Result<File> Place::make_file() const {
  TRY(may_create());
  TRY_LET(opened, open_name(parent(), name_, O_WRONLY | O_CREAT | O_EXCL, path_, 0600));
  File file(std::move(opened), directory_.link_owners_);
  file.is_new_ = true;
  return file;
}

Result<Directory> Place::make_directory(mode_t mode, Owner owner) const {
  TRY(may_create());
  const auto make = [&] { return ::mkdirat(parent(), name_.c_str(), mode); };
  TRY_LET(made, create_as(owner, parent(), name_, S_IFDIR, path_, make));
  if (is_restricted()) {  // a link owner may have swapped in another directory, which is harmless only if empty
    const auto names = list_names(".", made.get());
    if (!names || !names->empty()) return path_error(EEXIST, "create", path_);
  }
  Directory directory(std::make_shared<const Fd>(std::move(made)), directory_.link_owners_);
  directory.is_new_ = true;
  return directory;
}

Result<> Place::make_link(const std::string& target, Owner owner) const {
  TRY(may_create());
  const auto make = [&] { return ::symlinkat(target.c_str(), parent(), name_.c_str()); };
  TRY(create_as(owner, parent(), name_, S_IFLNK, path_, make));
  return {};
}

Result<> Place::make_node(mode_t mode, Owner owner) const {
  if (!S_ISFIFO(mode) && !S_ISSOCK(mode)) return path_error(EPERM, "create the device", path_);
  TRY(may_create());
  const auto make = [&] { return ::mknodat(parent(), name_.c_str(), mode, 0); };
  TRY_LET(made, create_as(owner, parent(), name_, mode & S_IFMT, path_, make));
  const auto status = status_of(made.get(), path_);
  if (status && status->st_uid == owner.uid) ::chmod(descriptor_path(made.get()).c_str(), mode & 0777);  // undo umask
  return {};
}

Result<> Place::make_hard_link(const Place& original, Owner owner) const {
  TRY(may_create());
  TRY_LET(status, original.status());
  if (status.st_uid != owner.uid) {
    for (const Place* place : {this, &original}) TRY(place->link_owners().must_own(status, original.path_));
  }
  if (::linkat(original.parent(), original.name_.c_str(), parent(), name_.c_str(), 0) == 0) return {};
  return path_error(errno, "link", path_);
}

Result<> Place::remove(int flags) const {
  TRY(may_change_name());
  if (::unlinkat(parent(), name_.c_str(), flags) == 0 || errno == ENOENT) return {};
  return path_error(errno, "remove", path_);
}

Result<> Place::rename_to(const Place& destination) const {
  TRY(may_change_name());
  TRY(destination.may_change_name());
  if (::renameat(parent(), name_.c_str(), destination.parent(), destination.name_.c_str()) == 0) return {};
  return os_error(errno, "cannot move '{}' to '{}'", path_, destination.path_);
}

void Place::set_modified(timespec time, bool both) const {
  // A user who may replace the file could give it any time, and one who may write it can set the current time.
  if (!may_change_name() && (time.tv_nsec != UTIME_NOW || !may_access(W_OK))) return;
  const std::array<timespec, 2> times{{both ? time : timespec{0, UTIME_OMIT}, time}};
  ::utimensat(parent(), name_.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

Result<StagedFile> Place::stage(mode_t mode, bool replaces) const {
  if (auto allowed = may_create(); !allowed && !may_access(W_OK)) return allowed.error();
  return StagedFile::create(parent(), mode, replaces, path_);
}

Result<bool> Place::put(StagedFile& staged, bool replaces) const {
  TRY(may_change_name());
  return staged.rename_to(parent(), name_, replaces, path_);
}

Result<bool> Place::rewrite(StagedFile& staged) const {
  if (is_restricted()) {
    TRY(may_access(W_OK));
    TRY_LET(old, status());
    TRY_LET(fresh, status_of(staged.fd(), path_));
    if (fresh.st_uid != old.st_uid || needs_owner(old.st_mode, fresh.st_mode)) TRY(link_owners().must_own(old, path_));
  }
  return staged.rename_to(parent(), name_, true, path_);
}

Result<> Place::check_remove() const {
  TRY(may_change_name());
  if (::faccessat(parent(), ".", W_OK, 0) < 0) return path_error(errno, "remove", path_);
  struct statx about{};
  ::statx(parent(), name_.c_str(), AT_SYMLINK_NOFOLLOW, 0, &about);
  if (about.stx_attributes & STATX_ATTR_MOUNT_ROOT)
    return fail(Code::failed_precondition, "'{}' is a mount point", path_);
  if (about.stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND)) return path_error(EPERM, "remove", path_);
  return {};
}

Result<> Place::check_write(bool sets_mode) const {
  const auto existing = status();
  if (!existing) return existing.error().os_error == ENOENT ? may_create() : existing.error();
  TRY(may_access(W_OK));
  if (sets_mode) TRY(link_owners().must_own(*existing, path_));
  // rename does not check write permission on the file that it replaces, so check it here.
  if (::faccessat(parent(), name_.c_str(), W_OK, 0) < 0 && errno != ENOENT) return path_error(errno, "write", path_);
  return {};
}

}  // namespace envd::fs
