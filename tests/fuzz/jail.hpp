#pragma once

#include <string>

#include "base/fd.hpp"

namespace envd::fuzz {

// While a Jail exists, "/" is a new, empty directory in $TMPDIR, so even buggy code writes nothing elsewhere.
// The working directory stays outside: libFuzzer saves a failing input there.
class Jail {
 public:
  // Enters a user namespace if not root, to be allowed to chroot. The process must still be single-threaded.
  static void gain_chroot_capability();

  Jail();
  Jail(const Jail&) = delete;
  Jail& operator=(const Jail&) = delete;
  ~Jail();

 private:
  std::string path_;
  Fd real_root_;
  Fd working_directory_;
};

}  // namespace envd::fuzz
