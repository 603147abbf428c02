// Thin wrappers of system calls. A `path` parameter is only for the error message.
#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>
#include <utility>

#include "base/fd.hpp"
#include "base/result.hpp"

namespace envd::fs {

// The error for a failed call on a path, with the wording that clients expect.
Error path_error(int errno_value, std::string_view action, std::string_view path);

Result<struct stat> status_of(int fd, std::string_view path);
// These two never follow a link.
Result<struct stat> status_at(int directory, const std::string& name, std::string_view path);
Result<Fd> open_name(int directory, const std::string& name, int flags, std::string_view path, mode_t mode = 0);
// With an empty name, reads the link that `directory` itself is open on.
Result<std::string> read_link(int directory, const std::string& name, std::string_view path);

using FileId = std::pair<dev_t, ino_t>;
inline FileId id_of(const struct stat& status) { return {status.st_dev, status.st_ino}; }
inline bool is_same_file(const struct stat& a, const struct stat& b) { return id_of(a) == id_of(b); }

// The /proc/self/fd path of a descriptor, for system calls that take only paths.
std::string descriptor_path(int fd);

// The umask.
mode_t creation_mask();

enum class Filesystem {
  local,
  remote,  // NFS, SMB and FUSE: any call may hang, and changes made elsewhere raise no event
  proc,
  control,  // sysfs and the like: as in /proc, sizes mean nothing and files cannot be replaced
};
Filesystem filesystem_of(int fd);
inline bool is_pseudo(Filesystem kind) { return kind == Filesystem::proc || kind == Filesystem::control; }

}  // namespace envd::fs
