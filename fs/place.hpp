// The operations on a resolved path.
//
// Directory descriptors are never exposed. Each operation acts on one name in an open directory, follows no link, and
// first checks that the LinkOwners could have done the same, so callers need no checks of their own.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "fs/caller.hpp"
#include "fs/kernel.hpp"
#include "fs/metadata.hpp"
#include "fs/staged_file.hpp"

namespace envd::fs {

class LinkOwners;
class Place;

// An open file or directory. Copies share the descriptor. Each `path` is for errors.
class Inode {
 public:
  Result<struct stat> status(std::string_view path) const { return status_of(fd_->get(), path); }
  Filesystem filesystem() const { return filesystem_of(fd_->get()); }

  // It is not an error if the filesystem does not support the attribute.
  Result<> set_mode(mode_t mode, std::string_view path) const;
  Result<> set_owner(Owner owner, std::string_view path) const;
  Result<> set_modified(timespec time, std::string_view path) const;

 protected:
  friend class Place;
  Inode(std::shared_ptr<const Fd> fd, std::shared_ptr<const LinkOwners> link_owners, bool is_directory);
  Result<> must_own(std::string_view path) const;

  std::shared_ptr<const Fd> fd_;
  std::shared_ptr<const LinkOwners> link_owners_;
  bool is_directory_;
  bool is_new_ = false;  // created by this request, so the link owner checks are skipped
};

class File : public Inode {
 public:
  // For the content and its extended attributes. It has the access that it was opened with.
  int fd() const { return fd_->get(); }
  std::shared_ptr<const Fd> share() && { return std::move(fd_); }

 private:
  friend class Place;
  File(Fd fd, std::shared_ptr<const LinkOwners> link_owners);
};

class Directory : public Inode {
 public:
  // For the resolver.
  Directory(std::shared_ptr<const Fd> fd, std::shared_ptr<const LinkOwners> link_owners);

  // `name` is one component other than "..".
  Place at(std::string name, std::string path) const;
  // The directory at a relative path with no ".." in it. A link on the way is ENOTDIR.
  Result<Directory> below(std::string_view relative) const;
  // `type` is a d_type.
  Result<> for_each_name(const std::function<void(std::string_view name, unsigned char type)>& visit,
                         std::string_view path) const;
  // Returns the inotify watch descriptor. `real_path` is the fallback when /proc is not mounted; it may be empty.
  Result<int> watch(int inotify, std::uint32_t mask, const std::string& real_path) const;
  // Copies the extended attributes of `original` to this directory.
  Result<> copy_attributes_of(const Directory& original, std::string_view path) const;

 private:
  friend class Bookmark;
  friend class Place;
  Result<Fd> open_to_read(std::string_view path) const;
};

// A name in an open directory. It need not exist.
class Place {
 public:
  const Directory& directory() const { return directory_; }
  const std::string& path() const { return path_; }  // as shown to the client
  // Whether resolving this path followed a link whose owner's permissions limit the operations.
  bool is_restricted() const;

  Result<struct stat> status() const;
  Result<std::string> read_link() const;
  Result<Metadata> metadata(const std::string& real_path) const;
  Filesystem filesystem() const;
  // `access` is O_RDONLY or O_WRONLY. It does not wait for the other end of a FIFO.
  Result<File> open(int access) const;
  Result<Directory> enter() const;

  // These fail with EEXIST if the name is taken.
  Result<File> make_file() const;  // private to this process's user, and open for writing
  Result<Directory> make_directory(mode_t mode, Owner owner) const;
  Result<> make_link(const std::string& target, Owner owner) const;
  Result<> make_node(mode_t mode, Owner owner) const;  // a FIFO or a socket
  // A file owned by `owner` may be linked to regardless of the link owners.
  Result<> make_hard_link(const Place& original, Owner owner) const;

  // `flags` are unlinkat's. A missing name is not an error.
  Result<> remove(int flags = 0) const;
  Result<> rename_to(const Place& destination) const;
  // Sets mtime, and with `both` atime too. inotify reports mtime alone as a write, and both as an attribute change.
  void set_modified(timespec time, bool both = false) const;

  // stage() creates new content for this name. put() and rewrite() rename it into place, or return false if a rename is
  // not possible. put() needs permission to change the name, and rewrite() to write the existing file.
  Result<StagedFile> stage(mode_t mode, bool replaces) const;
  Result<bool> put(StagedFile& staged, bool replaces) const;
  Result<bool> rewrite(StagedFile& staged) const;

  // Optional checks, for failing before any work is done. The operations enforce permissions without them.
  Result<> check_remove() const;
  Result<> check_write(bool sets_mode) const;

 private:
  friend class Directory;
  Place(Directory directory, std::string name, std::string path);
  int parent() const { return directory_.fd_->get(); }
  const LinkOwners& link_owners() const { return *directory_.link_owners_; }
  Result<> may_search() const;
  Result<> may_create() const;
  Result<> may_change_name() const;
  Result<> may_access(int access) const;

  Directory directory_;
  std::string name_;
  std::string path_;
};

}  // namespace envd::fs
