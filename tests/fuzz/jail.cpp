#include "jail.hpp"

#include <sched.h>

#include <cstdlib>
#include <filesystem>

#include "fuzz.hpp"

namespace envd::fuzz {

void Jail::gain_chroot_capability() {
  const uid_t uid = ::geteuid();
  const gid_t gid = ::getegid();
  if (uid == 0 || ::unshare(CLONE_NEWUSER) < 0) return;
  REQUIRE(write_control("/proc/self/setgroups", "deny"));
  REQUIRE(write_control("/proc/self/uid_map", fmt::format("0 {} 1", uid)));
  REQUIRE(write_control("/proc/self/gid_map", fmt::format("0 {} 1", gid)));
}

Jail::Jail()
    : path_(std::filesystem::temp_directory_path() / "envd-fuzz-XXXXXX"),
      real_root_(::open("/", O_PATH | O_CLOEXEC)),
      working_directory_(::open(".", O_PATH | O_CLOEXEC)) {
  REQUIRE(::mkdtemp(path_.data()));
  REQUIRE(::chroot(path_.c_str()) == 0);
}

Jail::~Jail() {
  REQUIRE(::fchdir(real_root_.get()) == 0 && ::chroot(".") == 0 && ::fchdir(working_directory_.get()) == 0);
  std::filesystem::remove_all(path_);
}

}  // namespace envd::fuzz
