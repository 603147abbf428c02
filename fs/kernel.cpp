#include "fs/kernel.hpp"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <array>
#include <climits>
#include <cstdint>

#include "base/text.hpp"

namespace envd::fs {

Error path_error(int errno_value, std::string_view action, std::string_view path) {
  switch (errno_value) {
    case ENOENT: return {Code::not_found, fmt::format("path '{}' does not exist", path), ENOENT};
    case EISDIR: return {Code::invalid_argument, fmt::format("path '{}' is a directory", path), EISDIR};
    case ELOOP: return os_error(ELOOP, "cannot {} '{}'", action, path).with_code(Code::failed_precondition);
    default: return os_error(errno_value, "cannot {} '{}'", action, path);
  }
}

Result<struct stat> status_of(int fd, std::string_view path) {
  struct stat status{};
  if (::fstat(fd, &status) < 0) return path_error(errno, "examine", path);
  return status;
}

Result<struct stat> status_at(int directory, const std::string& name, std::string_view path) {
  struct stat status{};
  if (::fstatat(directory, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) return path_error(errno, "examine", path);
  return status;
}

Result<Fd> open_name(int directory, const std::string& name, int flags, std::string_view path, mode_t mode) {
  Fd fd(::openat(directory, name.c_str(), flags | O_NOFOLLOW | O_CLOEXEC | O_NOCTTY, mode));
  if (!fd) return path_error(errno, "open", path);
  return fd;
}

Result<std::string> read_link(int directory, const std::string& name, std::string_view path) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = ::readlinkat(directory, name.c_str(), target.data(), target.size());
  if (size < 0) return path_error(errno, "read the link", path);
  return std::string(target.data(), size);
}

std::string descriptor_path(int fd) { return fmt::format("/proc/self/fd/{}", fd); }

// Reads /proc, because umask() can only be read by changing it, which would race with other threads.
mode_t creation_mask() {
  static const mode_t mask = [] {
    const auto status = read_file("/proc/self/status");
    for (const std::string_view line : lines(status ? std::string_view(*status) : "")) {
      if (line.starts_with("Umask:")) return parse_integer<mode_t>(trim(cut(line, ':').second), 8).value_or(022);
    }
    return mode_t{022};
  }();
  return mask;
}

Filesystem filesystem_of(int fd) {
  constexpr std::uint32_t configfs_magic = 0x62656570;
  struct statfs about{};
  if (::fstatfs(fd, &about) < 0) return Filesystem::remote;
  switch (static_cast<std::uint32_t>(about.f_type)) {
    case NFS_SUPER_MAGIC:
    case SMB_SUPER_MAGIC:
    case SMB2_SUPER_MAGIC:
    case CIFS_SUPER_MAGIC:
    case CEPH_SUPER_MAGIC:
    case FUSE_SUPER_MAGIC: return Filesystem::remote;
    case PROC_SUPER_MAGIC: return Filesystem::proc;
    case SYSFS_MAGIC:
    case CGROUP_SUPER_MAGIC:
    case CGROUP2_SUPER_MAGIC:
    case DEBUGFS_MAGIC:
    case TRACEFS_MAGIC:
    case SECURITYFS_MAGIC:
    case BINFMTFS_MAGIC:
    case configfs_magic: return Filesystem::control;
    default: return Filesystem::local;
  }
}

}  // namespace envd::fs
