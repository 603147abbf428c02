#pragma once

#include <string>

#include "base/fd.hpp"

namespace envd::fuzz {

// While it lives, "/" is a new, empty directory in $TMPDIR, so even a bug that is found writes nothing elsewhere.
// The working directory stays outside: libFuzzer saves a failing input there.
class Jail {
 public:
  // A user namespace, for whoever is not root. Only a process with one thread may make one.
  static void gain_the_right();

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
