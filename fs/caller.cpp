#include "fs/caller.hpp"

#include <unistd.h>

#include <array>
#include <climits>

#include "fs/path.hpp"

namespace envd::fs {

Caller Caller::self() {
  std::array<char, PATH_MAX> current{};
  return {.owner = {::geteuid(), ::getegid()},
          .home = ::getcwd(current.data(), current.size()) ? current.data() : "/proc/self/cwd",
          .distrusts_links = false};
}

Result<std::string> Caller::expand(std::string_view path) const { return expand_path(path, home, workdir); }

const Roots& Caller::trees() const {
  static const Roots* const none = new Roots;
  return roots ? *roots : *none;
}

}  // namespace envd::fs
