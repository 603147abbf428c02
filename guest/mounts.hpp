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
// Touches none of them, so a dead server cannot hang it. Empty without /proc.
std::vector<Mount> current_mounts();

}  // namespace envd::guest
