// The functions of this folder block, and are meant for the pool, unless their header says otherwise.
// Those that take a Caller take paths as a client sends them.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "fs/roots.hpp"

namespace envd::fs {

struct Owner {
  uid_t uid = 0;
  gid_t gid = 0;
};

// The user on whose behalf a call is made. System calls still run with this process's privileges.
struct Caller {
  // A Caller for this process itself, as in a command-line tool: relative paths start at its current directory, and
  // links are followed as the kernel would.
  static Caller self();

  Result<std::string> expand(std::string_view path) const;
  const Roots& trees() const;

  Owner owner;  // owner of created files
  std::string home;
  std::string workdir;
  std::shared_ptr<const Roots> roots;  // may be null
  bool distrusts_links = true;         // see LinkOwners
};

}  // namespace envd::fs
