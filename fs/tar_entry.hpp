#pragma once

#include <sys/types.h>

#include <cstdint>
#include <ctime>
#include <string>

namespace envd::fs {

struct TarEntry {
  enum class Type { file, directory, symlink, hard_link, other };

  Type type = Type::other;
  std::string path;    // bytes, in no particular encoding
  std::string target;  // of either kind of link
  mode_t mode = 0;
  std::int64_t size = 0;
  timespec modified{};
};

}  // namespace envd::fs
