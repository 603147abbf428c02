#include "fs/staged_file.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdio>

#include "fs/copy.hpp"
#include "fs/kernel.hpp"
#include "fs/staged_name.hpp"

namespace envd::fs {
namespace {

bool is_full(int error) { return error == ENOSPC || error == EDQUOT; }

}  // namespace

Result<StagedFile> StagedFile::create(int directory, mode_t mode, bool replaces, std::string_view path) {
  StagedFile staged;
  staged.file_ = Fd(::openat(directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode));
  if (staged.file_) return staged;

  TRY_LET(held, duplicate(directory));
  staged.name_ = make_staged_name(replaces);
  staged.file_ = Fd(::openat(directory, staged.name_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode));
  if (!staged.file_) return os_error(errno, "cannot create '{}'", path);
  staged.directory_ = std::move(held);
  return staged;
}

StagedFile::~StagedFile() {
  file_ = Fd();  // close first, or NFS and FUSE would keep the file under another name
  if (directory_) ::unlinkat(directory_.get(), name_.c_str(), 0);
}

int StagedFile::link_to(int directory, const std::string& name) const {
  if (::linkat(fd(), "", directory, name.c_str(), AT_EMPTY_PATH) == 0) return 0;
  // AT_EMPTY_PATH can fail with ENOENT without CAP_DAC_READ_SEARCH; then link through /proc.
  if (errno != ENOENT) return errno;
  return ::linkat(AT_FDCWD, descriptor_path(fd()).c_str(), directory, name.c_str(), AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
}

int StagedFile::move_to(int directory, const std::string& name, bool replace) {
  if (!directory_) {
    if (!replace) return link_to(directory, name);
    auto held = duplicate(directory);
    if (!held) return held.error().os_error;
    name_ = make_staged_name(true);
    if (const int error = link_to(directory, name_)) return error;
    directory_ = std::move(*held);
  }
  int renamed = ::renameat2(directory_.get(), name_.c_str(), directory, name.c_str(), replace ? 0 : RENAME_NOREPLACE);
  if (renamed < 0 && !replace && (errno == EINVAL || errno == ENOSYS)) {
    // No RENAME_NOREPLACE: linkat is exclusive too. Without hard links, the best available is to check and then rename.
    if (::linkat(directory_.get(), name_.c_str(), directory, name.c_str(), 0) == 0) return 0;
    if (status_at(directory, name, name)) return EEXIST;
    renamed = ::renameat(directory_.get(), name_.c_str(), directory, name.c_str());
  }
  if (renamed < 0) return errno;
  directory_ = Fd();
  return 0;
}

Result<bool> StagedFile::rename_to(int directory, const std::string& name, bool replace, std::string_view path) {
  if (directory_) TRY(flush_errors(fd(), path));
  switch (const int error = move_to(directory, name, replace)) {
    case 0: return true;
    case EBUSY:  // a bind mount
    case EXDEV:
    case EPERM:
    case EACCES:
    case EROFS:
    case ENOENT:  // no /proc
    case EINVAL:
    case ENOSYS:
    case EOPNOTSUPP: return false;
    default: return path_error(error, "write", path);
  }
}

Result<> StagedFile::copy_over(int target, std::string_view path) const {
  TRY_LET(mine, status_of(fd(), path));
  TRY_LET(old, status_of(target, path));
  Result<> reserved;
  if (mine.st_size > 0 && ::fallocate(target, FALLOC_FL_KEEP_SIZE, 0, mine.st_size) < 0 && is_full(errno)) {
    reserved = path_error(errno, "write", path);
  }
  // Write the part past the old end first: ftruncate can undo it, and it reserves the space where fallocate cannot.
  if (reserved) reserved = copy_part(fd(), target, old.st_size, mine.st_size, path);
  if (reserved) TRY(copy_part(fd(), target, 0, std::min(old.st_size, mine.st_size), path));
  if (::ftruncate(target, reserved ? mine.st_size : old.st_size) < 0 && reserved) {
    return path_error(errno, "write", path);
  }
  return reserved;
}

}  // namespace envd::fs
