#pragma once

#include <string>

#include "base/result.hpp"

namespace envd {

// Where templates, secrets and volumes are kept: the shared directory if there is one, and else the state directory.
struct Storage {
  std::string directory;  // empty if nothing is kept
  bool is_shared = false;
};

// These two block.

// Only for this account, and it may exist already.
Result<> make_private_directory(const std::string& path);
// For a key. If several nodes find none, all get the one that was written first.
Result<std::string> read_or_create(const std::string& path, Result<std::string> (*generate)());

}  // namespace envd
