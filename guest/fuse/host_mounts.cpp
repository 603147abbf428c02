#include "guest/fuse/host_mounts.hpp"

#include <algorithm>

#include "base/blocking.hpp"
#include "guest/files.hpp"
#include "guest/fuse/device.hpp"
#include "guest/mounts.hpp"

namespace envd::guest {
namespace {

// This includes dead mounts left by an earlier run of the agent.
void unmount_all_but(const std::vector<std::string>& paths) {
  for (const Mount& mount : current_mounts()) {
    if (mount.type == host_mount_type && std::ranges::count(paths, mount.path) == 0) unmount_fuse(mount.path);
  }
}

}  // namespace

Task<Result<>> HostMounts::set(MountSetup setup) {
  if (setup.mounts.size() > max_mounts) co_return fail(Code::invalid_argument, "there are too many mounts");
  for (const MountPoint& point : setup.mounts) CO_TRY(check_mount_path(point.path));
  const Mutex::Lock turn = co_await changing_.lock();
  const std::size_t dropped = std::erase_if(mounted_, [&](const Mounted& mounted) {
    return mounted.relay->has_ended() || std::ranges::count(setup.mounts, mounted.point) == 0;
  });
  if (dropped > 0 || mounted_.size() < setup.mounts.size() || mounted_.empty()) {
    std::vector<std::string> staying;
    staying.reserve(mounted_.size());
    for (const Mounted& mounted : mounted_) staying.push_back(mounted.real_path);
    auto unmount = [staying] { unmount_all_but(staying); };
    co_await blocking(unmount, Lane::own_thread);
  }
  for (const MountPoint& point : setup.mounts) {
    if (std::ranges::count(mounted_, point, &Mounted::point) > 0) continue;
    // Resolve the path before mounting: until the host attaches, any access to the mount would block.
    auto mount = [point]() -> Result<std::pair<std::string, Fd>> {
      TRY(make_directories(point.path));
      std::string real_path = resolved(point.path);
      TRY(check_mount_path(real_path));
      TRY_LET(device, mount_fuse(real_path, point.read_only));
      return std::pair(std::move(real_path), std::move(device));
    };
    CO_TRY_LET(made, co_await blocking(mount, Lane::own_thread));
    CO_TRY_LET(relay, Relay::start(std::move(made.second), made.first, from_millis(setup.timeout_ms)));
    mounted_.push_back({point, std::move(made.first), std::move(relay)});
  }
  co_return {};
}

std::shared_ptr<Relay> HostMounts::find(std::string_view key) const {
  const auto found = std::ranges::find(mounted_, key, [](const Mounted& mounted) { return mounted.point.key; });
  return found == mounted_.end() || found->relay->has_ended() ? nullptr : found->relay;
}

}  // namespace envd::guest
