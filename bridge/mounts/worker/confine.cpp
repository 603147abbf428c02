#include "bridge/mounts/worker/confine.hpp"

#include <grp.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <array>

#include "base/syscall_filter.hpp"

namespace envd::mounts {
namespace {

constexpr uid_t nobody = 65534;

// Landlock, as defence in depth behind openat2's checks. Skipped before ABI version 2 (Linux 5.19), where it would
// forbid renames between directories.
Result<> restrict_paths(const Entry* folder, bool read_only) {
  if (::syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION) < 2) return {};
  constexpr std::uint64_t everything = (LANDLOCK_ACCESS_FS_REFER << 1) - 1;
  constexpr std::uint64_t reading = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
  constexpr std::uint64_t never =
      LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK;
  const landlock_ruleset_attr handled{everything};
  const Fd rules(static_cast<int>(::syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)));
  if (!rules) return os_error(errno, "make a Landlock ruleset");
  if (folder) {
    const landlock_path_beneath_attr allowed{read_only ? reading : everything & ~never, folder->fd.get()};
    if (::syscall(SYS_landlock_add_rule, rules.get(), LANDLOCK_RULE_PATH_BENEATH, &allowed, 0) < 0) {
      return os_error(errno, "add a Landlock rule");
    }
  }
  if (::syscall(SYS_landlock_restrict_self, rules.get(), 0) < 0) return os_error(errno, "apply the Landlock ruleset");
  return {};
}

Result<> restrict_calls(bool read_only) {
  SyscallFilter filter(SCMP_ACT_ERRNO(EPERM));
  // I/O on the guest's stream.
  filter.allow({SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(restart_syscall), SCMP_SYS(recvfrom), SCMP_SYS(writev),
                SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(close)});
  // Reading the folder. Read-only workers also write a volume's usage file and restored in-memory files.
  filter.allow({SCMP_SYS(openat2), SCMP_SYS(openat), SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(fstatfs),
                SCMP_SYS(name_to_handle_at), SCMP_SYS(getdents64), SCMP_SYS(lseek), SCMP_SYS(readlinkat),
                SCMP_SYS(getxattr), SCMP_SYS(pread64), SCMP_SYS(pwrite64), SCMP_SYS(fsync), SCMP_SYS(fdatasync),
                SCMP_SYS(flock), SCMP_SYS(memfd_create), SCMP_SYS(inotify_add_watch), SCMP_SYS(inotify_rm_watch)});
  filter.allow_if(SCMP_SYS(fcntl), 1, F_DUPFD_CLOEXEC);
  if (!read_only) {
    filter.allow({SCMP_SYS(mkdirat), SCMP_SYS(mknodat), SCMP_SYS(symlinkat), SCMP_SYS(linkat), SCMP_SYS(unlinkat),
                  SCMP_SYS(renameat), SCMP_SYS(renameat2), SCMP_SYS(pwritev2), SCMP_SYS(ftruncate), SCMP_SYS(fallocate),
                  SCMP_SYS(chmod), SCMP_SYS(fchmodat), SCMP_SYS(utimensat), SCMP_SYS(setxattr)});
  }
  // Time, memory and exit.
  filter.allow({SCMP_SYS(clock_gettime), SCMP_SYS(futex), SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap),
                SCMP_SYS(madvise), SCMP_SYS(exit_group)});
  return filter.install();
}

}  // namespace

Result<> drop_privileges(const Entry* folder) {
  const uid_t uid = folder ? folder->status.st_uid : nobody;
  const gid_t gid = folder ? folder->status.st_gid : nobody;
  if (::geteuid() == 0 && uid != 0) {
    if (::setgroups(0, nullptr) < 0 || ::setgid(gid) < 0 || ::setuid(uid) < 0) {
      return os_error(errno, "become the folder's owner");
    }
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  if (::syscall(SYS_capset, &header, none.data()) < 0 || ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) {
    return os_error(errno, "drop capabilities");
  }
  return {};
}

Result<> confine(const Entry* folder, bool read_only) {
  if (is_sanitized) return {};
  constexpr rlimit memory{256 << 20, 256 << 20};
  constexpr rlimit descriptors{1024, 1024};
  constexpr rlimit no_core{0, 0};
  TRY_LET(nowhere, open_at(AT_FDCWD, "/dev/null", O_WRONLY));
  if (::setrlimit(RLIMIT_DATA, &memory) < 0 || ::setrlimit(RLIMIT_NOFILE, &descriptors) < 0 ||
      ::setrlimit(RLIMIT_CORE, &no_core) < 0 || ::dup3(nowhere.get(), STDERR_FILENO, 0) < 0) {
    return os_error(errno, "set the worker's limits");
  }
  TRY(restrict_paths(folder, read_only));
  return restrict_calls(read_only);
}

}  // namespace envd::mounts
