#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include <catch2/catch.hpp>

#include "base/fd.hpp"
#include "fs/caller.hpp"

namespace envd::fs {

// A directory for one test, which is also its caller's home.
struct Scratch {
  Scratch() {
    REQUIRE(::mkdtemp(top.data()));
    caller.home = top;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { CHECK(std::system(fmt::format("chmod -R u+rwx {0} && rm -rf {0}", top).c_str()) == 0); }

  void sh(std::string_view script) const {
    CAPTURE(script);
    REQUIRE(std::system(fmt::format("set -e; cd {}; {}", top, script).c_str()) == 0);
  }
  std::string at(std::string_view relative) const { return fmt::format("{}/{}", top, relative); }
  std::string content(std::string_view relative) const {
    const auto text = read_file(at(relative));
    return text ? *text : "(missing)";
  }
  std::vector<std::string> names(std::string_view relative = "") const {
    std::vector<std::string> found = *list_names(at(relative));
    std::sort(found.begin(), found.end());
    return found;
  }

  std::string top = "/tmp/envd-fs-XXXXXX";
  Caller caller = Caller::self();
};

using Names = std::vector<std::string>;

}  // namespace envd::fs
