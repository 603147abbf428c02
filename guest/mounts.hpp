#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace envd::guest {

struct Mount {
  std::string source;
  std::string path;
  std::string type;
};

// Takes the format of /proc/self/mounts, and keeps its order: oldest first.
std::vector<Mount> parse_mounts(std::string_view table);
// Reads only /proc, so a dead file server cannot hang it. Empty without /proc.
std::vector<Mount> current_mounts();

}  // namespace envd::guest
