#pragma once

#include <string>

#include "base/fd.hpp"
#include "base/time.hpp"

namespace envd {

// Where templates, secrets and volumes are kept: the shared directory if there is one, and else the state directory.
struct Storage {
  std::string directory;  // empty if nothing is kept
  bool is_shared = false;
};

// These two block.

// By its modification time. False if it does not exist.
bool is_older_than(const std::string& path, Duration age);
// Reads a key file, or creates it atomically. If several nodes race, all get the one that was written first.
Result<std::string> read_or_create(const std::string& path, Result<std::string> (*generate)());

}  // namespace envd
