#include "fs/link_owners.hpp"

#include <endian.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "fs/kernel.hpp"

namespace envd::fs {
namespace {

bool is_member(const User& user, gid_t gid) {
  return std::find(user.groups.begin(), user.groups.end(), gid) != user.groups.end();
}

// Whether the file's ACL grants access to a user other than its owner; nothing if no entry applies. See acl(5).
std::optional<bool> acl_permits(int fd, const struct stat& status, const User& user, unsigned access) {
  std::array<char, 4096> list;
  const ssize_t size = ::getxattr(descriptor_path(fd).c_str(), "system.posix_acl_access", list.data(), list.size());
  if (size < 0) return errno == ERANGE ? std::optional(false) : std::nullopt;
  const bool mask_permits = (status.st_mode >> 3 & access) == access;
  std::optional<bool> as_member;
  posix_acl_xattr_entry entry{};
  // The kernel keeps users before groups.
  for (std::size_t at = sizeof(posix_acl_xattr_header); at + sizeof entry <= static_cast<std::size_t>(size);
       at += sizeof entry) {
    std::memcpy(&entry, list.data() + at, sizeof entry);
    const unsigned tag = le16toh(entry.e_tag);
    const bool grants = mask_permits && (le16toh(entry.e_perm) & access) == access;
    if (tag == ACL_USER && le32toh(entry.e_id) == user.uid) return grants;
    if ((tag == ACL_GROUP_OBJ && is_member(user, status.st_gid)) ||
        (tag == ACL_GROUP && is_member(user, le32toh(entry.e_id)))) {
      as_member = as_member.value_or(false) || grants;
    }
  }
  return as_member;
}

bool permits(int fd, const struct stat& status, const User& user, unsigned access) {
  if (status.st_uid == user.uid) return (status.st_mode >> 6 & access) == access;
  if (const auto listed = acl_permits(fd, status, user, access)) return *listed;
  return (status.st_mode >> (is_member(user, status.st_gid) ? 3 : 0) & access) == access;
}

Error refusal(const User& user, std::string_view path) {
  return {Code::permission_denied,
          fmt::format("'{}' is behind a symbolic link whose owner, {}, has no such access to it", path, user.name),
          EACCES};
}

}  // namespace

void LinkOwners::add(uid_t uid) {
  const auto is_same = [uid](const User& user) { return user.uid == uid; };
  if (uid == 0 || uid == ::geteuid() || std::any_of(users_.begin(), users_.end(), is_same)) return;
  users_.push_back(Accounts::current()->find(uid).value_or(User{.name = std::to_string(uid), .uid = uid}));
}

Result<> LinkOwners::may_access(int fd, int access, std::string_view path) const {
  if (empty()) return {};
  TRY_LET(status, status_of(fd, path));
  // Opening a file in /proc involves permission checks beyond its mode bits.
  const bool mode_decides = access == X_OK || filesystem_of(fd) != Filesystem::proc;
  for (const User& user : users_) {
    if (!mode_decides || !permits(fd, status, user, access)) return refusal(user, path);
  }
  return {};
}

Result<> LinkOwners::may_change_name(int directory, const std::string& name, std::string_view path) const {
  if (empty()) return {};
  TRY(may_access(directory, W_OK | X_OK, path));
  TRY_LET(parent, status_of(directory, path));
  const auto existing = status_at(directory, name, path);
  if (!existing || !(parent.st_mode & S_ISVTX)) return {};
  for (const User& user : users_) {
    if (user.uid != parent.st_uid && user.uid != existing->st_uid) return refusal(user, path);
  }
  return {};
}

Result<> LinkOwners::must_own(const struct stat& status, std::string_view path) const {
  for (const User& user : users_) {
    if (user.uid != status.st_uid) return refusal(user, path);
  }
  return {};
}

}  // namespace envd::fs
