// The folders that the operator lets sandboxes mount.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/task.hpp"
#include "bridge/mounts/worker/worker.hpp"

namespace envd::mounts {

class Roots {
 public:
  struct Grant {
    std::string real_path;
    bool read_only;
  };

  // Takes DIR, DIR:ro or DIR:rw. This and check_apart_from block.
  Result<> add(std::string_view flag);
  // Fails if `path` overlaps a root. Used for the bridge's own files, which hold every sandbox's tokens.
  Result<> check_apart_from(const std::string& path, std::string_view what) const;

  // Checks a requested host path. `read_only` defaults to the root's mode. A hung filesystem times out in seconds.
  Task<Result<Grant>> admit(std::string host_path, std::optional<bool> read_only) const;
  // Builds a worker's assignment for a path that `admit` accepted, perhaps under other --mount-root flags. No I/O.
  Result<Assignment> assign(const std::string& real_path, bool read_only) const;

 private:
  struct Root {
    std::string given;
    std::string real_path;
    bool read_only;
  };

  // The innermost root that contains the path, or null.
  const Root* root_of(std::string_view real_path) const;
  bool holds_read_only_root(std::string_view real_path) const;

  std::vector<Root> roots_;
};

}  // namespace envd::mounts
