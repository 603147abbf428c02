#include "guest/boot.hpp"

#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/budget.hpp"
#include "base/fd.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "guest/files.hpp"
#include "guest/mounts.hpp"

namespace envd::guest {
namespace {

using namespace std::string_view_literals;

constexpr auto device_timeout = 10s;
constexpr unsigned long nosuid_nodev_noexec = MS_NOSUID | MS_NODEV | MS_NOEXEC;

struct BootMount {
  const char* type;
  const char* path;
  unsigned long flags;
  const char* options;
  bool required;
  std::size_t percent_of_memory = 0;  // the size of one that lives in memory
};

constexpr BootMount proc{"proc", "/proc", nosuid_nodev_noexec, "", true};
// Ordered, since some lie inside others. Files in memory outlive their writers, so an OOM kill does not free them: the
// sizes together must leave room for a command. /run/lock and /run/envd are separate so that users cannot fill /run,
// and root cannot use up the agent's space.
constexpr std::array boot_mounts{
    proc,
    BootMount{"devtmpfs", "/dev", MS_NOSUID, "mode=755", true, 1},
    BootMount{"devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666", false},
    BootMount{"tmpfs", "/dev/shm", MS_NOSUID | MS_NODEV, "mode=1777", false, 50},
    BootMount{"mqueue", "/dev/mqueue", nosuid_nodev_noexec, "", false},
    BootMount{"sysfs", "/sys", nosuid_nodev_noexec, "", false},
    BootMount{"cgroup2", "/sys/fs/cgroup", nosuid_nodev_noexec, "", false},
    BootMount{"tmpfs", "/run", MS_NOSUID | MS_NODEV, "mode=755", true, 10},
    BootMount{"tmpfs", "/run/lock", nosuid_nodev_noexec, "mode=1777", false, 1},
    BootMount{"tmpfs", "/run/envd", MS_NOSUID | MS_NODEV, "mode=755,size=8m,nr_inodes=1k", false},
};

void warn_if_failed(const Result<>& outcome) {
  if (!outcome) log::warn("booting without it", {{"error", outcome.error().message}});
}

bool is_mounted(std::string_view path) {
  const auto mounts = current_mounts();
  return std::any_of(mounts.begin(), mounts.end(), [&](const Mount& mount) { return mount.path == path; });
}

Result<> mount_once(const BootMount& entry) {
  if (is_mounted(entry.path)) return {};
  ::mkdir(entry.path, 0755);
  std::string options = entry.options;
  if (entry.percent_of_memory > 0) {
    // An inode takes about 1 KiB that the size does not count.
    const std::size_t size = machine_memory() / 100 * entry.percent_of_memory;
    options += fmt::format(",size={},nr_inodes={}", size, std::max<std::size_t>(size / (16 << 10), 1024));
  }
  if (::mount(entry.type, entry.path, entry.type, entry.flags, options.c_str()) == 0) return {};
  return os_error(errno, "mount {} on {}", entry.type, entry.path);
}

// Ignores --keep-run on a read-only disk, which would leave the agent no place for its socket.
bool keeps_run(const BootOptions& options, const std::string& root) {
  return options.keep_run && ::access((root + "/run").c_str(), W_OK) == 0;
}

Result<> mount_all(bool keep_run) {
  for (const BootMount& entry : boot_mounts) {
    if (keep_run && (entry.path == "/run"sv || entry.path == "/run/lock"sv)) continue;
    auto outcome = mount_once(entry);
    if (!outcome && entry.required) return outcome;
    warn_if_failed(outcome);
  }
  return {};
}

// The kernel opens the console for us only if the first root has a /dev/console.
void attach_console() {
  struct stat output{};
  if (::fstat(STDERR_FILENO, &output) == 0 && !S_ISDIR(output.st_mode)) return;
  auto console = open_at(AT_FDCWD, "/dev/console", O_RDWR);
  if (!console) console = open_at(AT_FDCWD, "/dev/null", O_RDWR);
  for (int fd = 0; console && fd <= STDERR_FILENO; ++fd) ::dup2(console->get(), fd);
}

// Retries until the device exists, since drivers probe asynchronously.
template <class Attempt>
Result<> once_the_device_appears(const Attempt& attempt) {
  const TimePoint deadline = Clock::now() + device_timeout;
  while (true) {
    Result<> outcome = attempt();
    const int cause = outcome ? 0 : outcome.error().os_error;
    if ((cause != ENOENT && cause != ENODEV && cause != ENXIO) || Clock::now() > deadline) return outcome;
    std::this_thread::sleep_for(2ms);
  }
}

std::vector<std::string> module_files(const std::vector<std::string>& places) {
  std::vector<std::string> files;
  for (const std::string& place : places) {
    auto names = list_names(place);
    if (!names) {
      files.push_back(place);
      continue;
    }
    std::sort(names->begin(), names->end());
    for (const std::string& name : *names) {
      if (name.ends_with(".ko")) files.push_back(fmt::format("{}/{}", place, name));
    }
  }
  return files;
}

Result<> load_module(const std::string& path) {
  TRY_LET(file, open_at(AT_FDCWD, path, O_RDONLY));
  if (::syscall(SYS_finit_module, file.get(), "", 0) == 0 || errno == EEXIST) return {};
  if (errno == ENOENT) return fail(Code::not_found, "load '{}': a module that it needs must come before it", path);
  return os_error(errno, "load '{}'", path);
}

// Keeps the running binary reachable after the switch from the initramfs. A bind mount shares its pages.
Result<> keep_binary(const std::string& path) {
  TRY(put_file(path, ""));
  if (::mount("/proc/self/exe", path.c_str(), nullptr, MS_BIND, nullptr) < 0) return os_error(errno, "bind '{}'", path);
  return {};
}

Result<> link_binary(const std::string& kept) {
  constexpr const char* usual = "/usr/bin/envd";
  if (::access(usual, F_OK) == 0) return {};
  TRY(make_directories("/usr/bin"));
  ::unlink(usual);
  if (::symlink(kept.c_str(), usual) < 0) return os_error(errno, "create '{}'", usual);
  return {};
}

Result<> switch_root(const BootOptions& options) {
  const std::string& device = options.root;
  const std::string staging = "/new-root";
  TRY(make_directories(staging));
  TRY(once_the_device_appears([&]() -> Result<> {
    if (::mount(device.c_str(), staging.c_str(), "ext4", 0, "") == 0) return {};
    const bool write_protected = errno == EACCES || errno == EROFS;
    if (write_protected && ::mount(device.c_str(), staging.c_str(), "ext4", MS_RDONLY, "") == 0) return {};
    return os_error(errno, "mount the ext4 disk '{}'", device);
  }));
  const std::string binary = run_path("envd");
  const Result<> kept = keep_binary(binary);

  for (const char* path : {"/dev", "/sys", keeps_run(options, staging) ? "/run/envd" : "/run", "/proc"}) {
    const std::string target = staging + path;
    ::mkdir(target.c_str(), 0755);
    if (is_mounted(path) && ::mount(path, target.c_str(), nullptr, MS_MOVE, nullptr) < 0) {
      return os_error(errno, "move {} to '{}'", path, device);
    }
  }
  // pivot_root refuses to leave an initramfs.
  if (::chdir(staging.c_str()) < 0 || ::mount(".", "/", nullptr, MS_MOVE, nullptr) < 0 || ::chroot(".") < 0) {
    return os_error(errno, "switch to '{}'", device);
  }
  warn_if_failed(kept ? link_binary(binary) : kept);
  return {};
}

// What udev and tmpfiles would have made.
void add_usual_paths() {
  constexpr std::array<std::pair<const char*, const char*>, 4> links{{{"/dev/fd", "/proc/self/fd"},
                                                                      {"/dev/stdin", "/proc/self/fd/0"},
                                                                      {"/dev/stdout", "/proc/self/fd/1"},
                                                                      {"/dev/stderr", "/proc/self/fd/2"}}};
  for (const auto& [path, target] : links) std::ignore = ::symlink(target, path);
  if (::mkdir("/tmp", 0755) == 0) ::chmod("/tmp", 01777);
}

// By default the kernel lets any user hard-link a root-only file into their home, from where the agent would serve it.
Result<> protect_links() {
  TRY(write_control("/proc/sys/fs/protected_hardlinks", "1"));
  return write_control("/proc/sys/fs/protected_symlinks", "1");
}

// Programs in images expect what a container runtime allows them.
Result<> allow_as_in_a_container() {
  constexpr rlimit descriptors{65536, 1 << 20};
  if (::setrlimit(RLIMIT_NOFILE, &descriptors) < 0) return os_error(errno, "raise the limit on open files");
  TRY(write_control("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"));
  return write_control("/proc/sys/net/ipv4/ping_group_range", "0 2147483647");
}

Result<> grow_root(const std::string& device) {
  TRY_LET(disk, open_at(AT_FDCWD, device, O_RDONLY));
  TRY_LET(root, open_at(AT_FDCWD, "/", O_RDONLY));
  struct statfs filesystem{};
  ::fstatfs(root.get(), &filesystem);
  std::uint64_t blocks = ::lseek(disk.get(), 0, SEEK_END) / filesystem.f_bsize;
  constexpr unsigned long ext4_resize_fs = _IOW('f', 16, std::uint64_t);
  if (::ioctl(root.get(), ext4_resize_fs, &blocks) < 0) return os_error(errno, "grow / to fill '{}'", device);
  // The kernel would otherwise zero the new inode tables in the background, on the host's disk, for each sandbox.
  if (::mount(nullptr, "/", nullptr, MS_REMOUNT, "noinit_itable") < 0) return os_error(errno, "remount /");
  return {};
}

Result<> set_hostname(std::string name) {
  if (name.empty()) {
    TRY_LET(file, read_if_present("/etc/hostname"));
    for (const std::string_view line : lines(file)) {
      if (name.empty() && !line.starts_with('#')) name = line;
    }
  }
  if (!name.empty() && ::sethostname(name.data(), name.size()) < 0) return os_error(errno, "set the hostname");
  return {};
}

}  // namespace

void BootOptions::add_to(Flags& flags) {
  flags.add({"module", "PATH", "As PID 1, load this kernel module, or a directory's *.ko in name order"}, modules);
  flags.add({"root", "DEVICE", "As PID 1, switch to this ext4 disk"}, root);
  flags.add({"grow-root", "DEVICE", "As PID 1, grow the ext4 root to fill this, its disk"}, grown_disk);
  flags.add({"keep-run", "", "As PID 1, leave /run on the disk, as a container has it"}, keep_run);
  flags.add({"hostname", "NAME", "As PID 1, set the hostname (default: that of /etc/hostname)"}, hostname);
  flags.add({"ip", "ADDRESS/PREFIX", "As PID 1, give eth0 this address"}, [this](std::string_view text) -> Result<> {
    TRY_LET(parsed, parse_interface_address(text));
    ip = parsed;
    return {};
  });
  flags.add({"gateway", "ADDRESS", "As PID 1, add a default route"}, [this](std::string_view text) -> Result<> {
    TRY_LET(parsed, parse_ipv4(text));
    gateway = parsed;
    return {};
  });
}

Result<std::string> read_kernel_command_line() {
  if (::getpid() == 1) TRY(mount_once(proc));
  return read_file("/proc/cmdline");
}

Result<> boot(const BootOptions& options) {
  ::prctl(PR_SET_NAME, "envd");  // an initramfs calls us "init"
  ::umask(022);
  ::reboot(RB_DISABLE_CAD);  // Ctrl-Alt-Del becomes SIGINT, not an instant reset
  TRY(mount_all(options.root.empty() && keeps_run(options, "")));
  attach_console();

  for (const std::string& file : module_files(options.modules)) {
    TRY(load_module(file));
    // A module file left in the initramfs would hold memory for good.
    if (!options.root.empty() && is_in_memory(file)) ::unlink(file.c_str());
  }
  if (!options.root.empty()) TRY(switch_root(options));
  if (!options.grown_disk.empty()) warn_if_failed(grow_root(options.grown_disk));
  add_usual_paths();

  warn_if_failed(protect_links());
  warn_if_failed(allow_as_in_a_container());
  warn_if_failed(set_hostname(options.hostname));
  warn_if_failed(bring_up("lo"));
  if (options.ip) TRY(once_the_device_appears([&] { return bring_up("eth0", options.ip); }));
  if (options.gateway) TRY(add_default_route(*options.gateway));
  return {};
}

}  // namespace envd::guest
