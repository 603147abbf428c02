#include "fs/metadata.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "base/text.hpp"
#include "base/utf8.hpp"
#include "fs/kernel.hpp"

namespace envd::fs {
namespace {

constexpr std::string_view prefix = "user.e2b.";
constexpr std::size_t longest_key = XATTR_NAME_MAX - prefix.size();
constexpr std::size_t max_bytes = 4096;
// The workload can set more than a client can, on some filesystems without any limit.
constexpr std::size_t max_bytes_read = 64 << 10;

bool is_printable(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; });
}

std::vector<std::string> attribute_names(int fd) {
  std::array<char, XATTR_LIST_MAX> list;
  const ssize_t size = ::flistxattr(fd, list.data(), list.size());
  std::vector<std::string> names;
  if (size <= 0) return names;
  for (const std::string_view name : split(std::string_view(list.data(), size - 1), '\0')) names.emplace_back(name);
  return names;
}

std::optional<std::string> attribute(int fd, const std::string& name) {
  std::array<char, XATTR_SIZE_MAX> value;
  const ssize_t size = ::fgetxattr(fd, name.c_str(), value.data(), value.size());
  if (size < 0) return std::nullopt;
  return std::string(value.data(), size);
}

// Returns an errno.
int set_attribute(int fd, const std::string& name, std::string_view value) {
  if (::fsetxattr(fd, name.c_str(), value.data(), value.size(), 0) == 0) return 0;
  return errno == E2BIG || errno == ERANGE ? ENOSPC : errno;
}

}  // namespace

Result<> validate_metadata(const Metadata& metadata) {
  std::size_t total = 0;
  for (const auto& [key, value] : metadata) {
    if (key.empty() || key.size() > longest_key) {
      return fail(Code::invalid_argument, "a metadata key must have 1 to {} bytes", longest_key);
    }
    if (!is_printable(key) || !is_printable(value)) {
      return fail(Code::invalid_argument, "metadata '{}' must be printable ASCII", key);
    }
    total += prefix.size() + key.size() + value.size();
  }
  if (total > max_bytes) return fail(Code::invalid_argument, "metadata is limited to {} bytes in all", max_bytes);
  return {};
}

bool may_have_metadata(int directory, const std::string& name, const std::string& real_path) {
  constexpr long sys_listxattrat = 465;  // from Linux 6.13; avoids resolving the whole path
  static const bool is_known = ::syscall(sys_listxattrat, AT_FDCWD, "/", 0, nullptr, 0) >= 0;
  std::array<char, 256> list;
  const ssize_t size =
      is_known ? ::syscall(sys_listxattrat, directory, name.c_str(), AT_SYMLINK_NOFOLLOW, list.data(), list.size())
               : ::llistxattr(real_path.c_str(), list.data(), list.size());
  return size < 0 ? errno != EOPNOTSUPP : contains(std::string_view(list.data(), size), prefix);
}

Metadata read_metadata(int fd) {
  Metadata metadata;
  std::size_t total = 0;
  for (const std::string& name : attribute_names(fd)) {
    if (!name.starts_with(prefix) || !is_utf8(name)) continue;
    auto value = attribute(fd, name);
    if (!value || !is_utf8(*value) || total + name.size() + value->size() > max_bytes_read) continue;
    total += name.size() + value->size();
    metadata.emplace(name.substr(prefix.size()), std::move(*value));
  }
  return metadata;
}

Result<> write_metadata(int fd, const Metadata& metadata, std::string_view path) {
  for (const std::string& name : attribute_names(fd)) {
    if (name.starts_with(prefix)) ::fremovexattr(fd, name.c_str());
  }
  for (const auto& [key, value] : metadata) {
    const int error = set_attribute(fd, std::string(prefix) + key, value);
    if (error != 0 && error != EOPNOTSUPP) return path_error(error, "store metadata on", path);
  }
  return {};
}

Result<> copy_attributes(int from, int to, WithMetadata with_metadata, std::string_view path) {
  ::fremovexattr(to, "system.posix_acl_access");  // inherited from the directory
  for (const std::string& name : attribute_names(from)) {
    const bool is_content_bound = name == "security.capability" || name == "security.ima" || name == "security.evm";
    if (is_content_bound || (name.starts_with(prefix) && with_metadata == WithMetadata::no)) continue;
    const auto value = attribute(from, name);
    const int error = value ? set_attribute(to, name, *value) : 0;
    if (error == ENOSPC || error == EDQUOT) return path_error(error, "keep the attributes of", path);
  }
  return {};
}

}  // namespace envd::fs
