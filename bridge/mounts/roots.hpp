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

  // Takes DIR, DIR:ro or DIR:rw. These two block.
  Result<> add(std::string_view flag);
  // The bridge's own files hold every sandbox's tokens.
  Result<> check_apart_from(const std::string& path, std::string_view what) const;

  // With no wish, it is writable where its root is. A filesystem that hangs gives an error in a few seconds.
  Task<Result<Grant>> admit(std::string host_path, std::optional<bool> read_only) const;
  // For a path that was admitted, perhaps under other flags. It touches no file.
  Result<Assignment> assign(const std::string& real_path, bool read_only) const;

 private:
  struct Root {
    std::string given;
    std::string real_path;
    bool read_only;
  };

  // The innermost one, or null.
  const Root* root_of(std::string_view real_path) const;
  bool holds_read_only_root(std::string_view real_path) const;

  std::vector<Root> roots_;
};

}  // namespace envd::mounts
