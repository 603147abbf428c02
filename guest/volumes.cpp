#include "guest/volumes.hpp"

#include <arpa/inet.h>
#include <sys/mount.h>

#include <algorithm>

#include "base/blocking.hpp"
#include "base/log.hpp"
#include "base/loop.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "base/utf8.hpp"
#include "guest/files.hpp"
#include "guest/mounts.hpp"

namespace envd::guest {
namespace {

constexpr auto mount_timeout = 10s;
constexpr std::size_t max_volumes = 256;

bool has_nfs_at(const std::string& path) {
  const auto mounts = current_mounts();
  return std::any_of(mounts.begin(), mounts.end(),
                     [&](const Mount& mount) { return mount.path == path && mount.type.starts_with("nfs"); });
}

// A mount's record file holds its real path, source and lifecycle, separated by NULs. It survives a restart of the
// agent, and avoids resolving the path, which would contact the old server.
Result<> mount_volume(const Volume& volume, const std::string& lifecycle) {
  const std::string record_file = run_path("volumes/" + to_hex(sha256(volume.path)));
  const std::string wanted = volume.source + '\0' + lifecycle;
  TRY_LET(record, read_if_present(record_file));
  const auto [recorded_path, mounted_for] = cut(record, '\0');
  const std::string old_path = record.empty() ? volume.path : std::string(recorded_path);
  if (has_nfs_at(old_path)) {
    if (mounted_for == wanted) return {};
    if (::umount2(old_path.c_str(), MNT_FORCE | MNT_DETACH) < 0) return os_error(errno, "unmount '{}'", old_path);
  }

  TRY_LET(options, nfs_options(volume));
  TRY(make_directories(volume.path));
  const std::string path = resolved(volume.path);
  if (::mount(volume.source.c_str(), path.c_str(), "nfs", MS_SYNCHRONOUS, options.c_str()) < 0) {
    if (errno == ENODEV) return fail(Code::failed_precondition, "mount '{}': the kernel has no NFS client", path);
    return os_error(errno, "mount '{}' on '{}'", volume.source, path);
  }
  log::info("mounted a volume", {{"path", path}});
  return put_file(record_file, path + '\0' + wanted, 0600);
}

}  // namespace

Result<std::string> nfs_options(const Volume& volume) {
  if (!volume.path.starts_with('/') || volume.path.find_first_not_of("/.") == std::string::npos ||
      volume.path.find('\0') != std::string::npos) {
    return fail(Code::invalid_argument, "path '{}' must be absolute, and not /", printable(volume.path));
  }
  const std::size_t end = volume.source.find(":/");
  std::string host = volume.source.substr(0, end);
  const bool is_v6 = host.starts_with('[') && host.ends_with(']');
  if (is_v6) host = host.substr(1, host.size() - 2);
  in6_addr ignored{};
  if (end == std::string::npos || volume.source.find('\0') != std::string::npos ||
      ::inet_pton(is_v6 ? AF_INET6 : AF_INET, host.c_str(), &ignored) != 1) {
    return fail(Code::invalid_argument, "nfs_target '{}' must be IP:/PATH", printable(volume.source));
  }
  // Nothing is cached, since other sandboxes write to the volume too and this one may be paused at any moment.
  return fmt::format(
      "addr={0},vers=3,proto={1},port=2049,mountproto={1},mountport=2049,hard,nolock,noacl,noac,lookupcache=none,"
      "nosharecache,rsize=1048576,wsize=1048576",
      host, is_v6 ? "tcp6" : "tcp");
}

Task<Result<>> Volumes::mount(std::vector<Volume> volumes, std::string lifecycle) {
  if (volumes.size() > max_volumes) co_return fail(Code::invalid_argument, "more than {} volumes", max_volumes);
  auto outcome = co_await within(mount_timeout, mount_all(volumes, lifecycle));
  if (outcome) co_return std::move(*outcome);
  co_return fail(Code::deadline_exceeded, "an NFS server has not answered in {} s", mount_timeout.count());
}

Task<Result<>> Volumes::mount_all(const std::vector<Volume>& volumes, const std::string& lifecycle) {
  co_await attempts_.until_empty();
  failures_.clear();
  std::map<std::string_view, const Volume*> by_path;
  for (const Volume& volume : volumes) by_path[volume.path] = &volume;
  for (const auto& [path, volume] : by_path) attempts_.spawn(attempt(*volume, lifecycle));
  co_await attempts_.until_empty();
  if (!failures_.empty()) co_return failures_.begin()->second;
  co_return {};
}

Task<> Volumes::attempt(Volume volume, std::string lifecycle) {
  auto job = [volume, lifecycle = std::move(lifecycle)] { return mount_volume(volume, lifecycle); };
  const Result<> outcome = co_await blocking(job, Lane::own_thread);
  if (!outcome) failures_.emplace(volume.path, outcome.error());
}

}  // namespace envd::guest
