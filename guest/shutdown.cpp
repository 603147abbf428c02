#include "guest/shutdown.hpp"

#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/wait.h>
#include <termios.h>

#include <algorithm>
#include <csignal>

#include "base/log.hpp"
#include "base/loop.hpp"
#include "base/text.hpp"
#include "guest/mounts.hpp"

namespace envd::guest {
namespace {

// Every process but the kernel's own descends from PID 1.
Task<> until_childless() {
  siginfo_t ignored{};
  while (::waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0) co_await sleep_for(10ms);
}

// Firecracker has no power-off on x86: it exits when the guest resets, and boots its guests with reboot=k.
bool ends_by_reset() {
  const auto line = read_file("/proc/cmdline");
  if (!line) return false;
  const auto arguments = words(*line);
  return std::find(arguments.begin(), arguments.end(), "reboot=k") != arguments.end();
}

}  // namespace

std::vector<int> shutdown_signals() {
  return {SIGTERM, SIGINT, SIGPWR, SIGUSR1, SIGUSR2, SIGRTMIN + 3, SIGRTMIN + 4, SIGRTMIN + 5};
}

Task<> stop_all_processes(Duration grace) {
  // A stopped process needs SIGCONT to act on SIGTERM. Interactive shells ignore SIGTERM; the caller sends them SIGHUP.
  ::kill(-1, SIGTERM);
  ::kill(-1, SIGCONT);
  const bool ended = co_await within(grace, until_childless());
  if (ended) co_return;
  log::warn("killing the processes that outlived SIGTERM");
  ::kill(-1, SIGKILL);
  co_await within(2s, until_childless());
}

void power_off(int signal) {
  log::info("powering off");
  auto mounts = current_mounts();
  std::reverse(mounts.begin(), mounts.end());
  // Unmount NFS first, since sync would wait for ever on a server that has gone.
  for (const Mount& mount : mounts) {
    if (mount.type.starts_with("nfs")) ::umount2(mount.path.c_str(), MNT_FORCE | MNT_DETACH);
  }
  ::sync();
  for (const Mount& mount : mounts) {
    if (mount.source.starts_with("/dev/"))
      ::mount(nullptr, mount.path.c_str(), nullptr, MS_REMOUNT | MS_RDONLY, nullptr);
  }
  ::tcdrain(STDERR_FILENO);
  ::reboot(signal == SIGINT || ends_by_reset() ? RB_AUTOBOOT : RB_POWER_OFF);
  ::_exit(signal == 0 ? 1 : 0);  // a container's PID 1 may not reboot
}

}  // namespace envd::guest
