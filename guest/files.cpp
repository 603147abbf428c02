#include "guest/files.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "base/fd.hpp"

namespace envd::guest {
namespace {

Result<> write_whole(const std::string& path, int flags, std::string_view content, mode_t mode) {
  TRY_LET(file, open_at(AT_FDCWD, path, O_WRONLY | flags, mode));
  if (auto written = write_all(file.get(), content); !written) return written.error().with_context(path);
  ::fchmod(file.get(), mode);
  return {};
}

}  // namespace

std::string run_path(std::string_view name) { return fmt::format("{}/{}", run_directory, name); }

Result<std::string> read_if_present(const std::string& path) {
  auto content = read_file(path);
  if (!content && content.error().os_error == ENOENT) return std::string();
  return content;
}

Result<> put_file(const std::string& path, std::string_view content, mode_t mode) {
  const std::string target = resolved(path);
  if (const auto old = read_file(target); old && *old == content) return {};
  TRY(make_directories(target.substr(0, target.rfind('/') + 1)));

  const std::string staged = target + ".envd-new";
  ::unlink(staged.c_str());
  Result<> outcome = write_whole(staged, O_CREAT | O_EXCL, content, mode);
  if (outcome && ::rename(staged.c_str(), target.c_str()) == 0) return {};
  if (outcome) outcome = os_error(errno, "replace '{}'", target);
  ::unlink(staged.c_str());
  // A file that is a mount of its own, as /etc/hosts often is, can only be written in place.
  const int cause = outcome.error().os_error;
  if (cause == EBUSY || cause == EROFS) return write_whole(target, O_TRUNC, content, mode);
  return outcome;
}

std::string resolved(const std::string& path) {
  std::array<char, PATH_MAX> real;
  return ::realpath(path.c_str(), real.data()) ? real.data() : path;
}

bool is_in_memory(const std::string& path) {
  struct statfs filesystem{};
  if (::statfs(path.c_str(), &filesystem) < 0) return false;
  return filesystem.f_type == RAMFS_MAGIC || filesystem.f_type == TMPFS_MAGIC;
}

}  // namespace envd::guest
