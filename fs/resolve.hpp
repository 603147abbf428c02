// Turns a path into a held directory and a name in it.
//
// The kernel is never left to follow a link or "..". Each step opens one name in a directory that is already held, so
// what was checked is what is used, however the tree changes meanwhile. Whoever uses a Place keeps to that: *at()
// calls on its directory and name, with O_NOFOLLOW.
#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

#include "base/fd.hpp"
#include "fs/caller.hpp"
#include "fs/link_owners.hpp"

namespace envd::fs {

struct Place {
  Fd directory;           // O_PATH
  std::string name;       // need not exist; "." for the root directory
  std::string real_path;  // clean and free of links
  LinkOwners link_owners;
  bool through_link = false;
  bool lacks_parents = false;  // if so, `directory` is the nearest one that exists
};

enum class MissingParents { fail, tolerate, create };

struct Lookup {
  bool follow = true;   // a link in the last component
  bool writes = false;  // so a read-only tree will not do
  MissingParents parents = MissingParents::fail;
};

// `path` is absolute. A place outside the caller's roots is `permission_denied`, whether or not it exists.
Result<Place> resolve(const Caller& caller, std::string_view path, Lookup lookup = {});

// A directory, open for reading.
struct Directory {
  Fd fd;
  std::string real_path;
  LinkOwners link_owners;
};

// Anything else at that place is `invalid_argument`.
Result<Directory> open_directory(const Place& place, std::string_view path);
Result<Directory> open_directory(const Caller& caller, std::string_view path);
// Opens, O_PATH, the directory at a relative path with no ".." in it. A link on the way is ENOTDIR.
Result<Fd> open_below(const Directory& top, std::string_view relative);

// Fails unless the caller's roots let this real path be changed.
Result<> check_writable(const Caller& caller, std::string_view real_path, std::string_view path);

}  // namespace envd::fs
