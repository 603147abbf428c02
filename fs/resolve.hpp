// Turns a path into a Place.
//
// The kernel is never left to follow a link or "..". Each step opens one name in a directory that is already open, so
// what was checked is what is used, however the tree changes meanwhile.
#pragma once

#include <string>
#include <string_view>

#include "fs/caller.hpp"
#include "fs/place.hpp"

namespace envd::fs {

// The root directory has the name ".".
struct Resolved : Place {
  std::string real_path;  // clean and free of links
  bool through_link = false;
  bool lacks_parents = false;  // if so, the place is the first missing parent
};

enum class MissingParents { fail, tolerate, create };

struct Lookup {
  bool follow = true;   // follow a link in the last component
  bool writes = false;  // fails in a read-only tree
  MissingParents parents = MissingParents::fail;
};

// `path` is absolute. A place outside the caller's roots is `permission_denied`, whether or not it exists.
Result<Resolved> resolve(const Caller& caller, std::string_view path, Lookup lookup = {});

// Fails with `invalid_argument` if the place is not a directory.
Result<Directory> open_directory(const Place& place);

struct SavedTracker;

// Identifies a directory so that it can be reopened later, under the link owner restrictions of its original path.
class Bookmark {
 public:
  static Result<Bookmark> of(const Directory& directory, std::string real_path);

  const std::string& real_path() const { return real_path_; }
  // `not_found` if it is no longer there.
  Result<Directory> reopen(const Caller& caller) const;

  // In saved_watch.cpp.
  void save(SavedTracker& into) const;
  static Bookmark adopt(const SavedTracker& saved);

 private:
  std::string real_path_;
  FileId id_;
  std::shared_ptr<const LinkOwners> link_owners_;
};

// Fails unless the caller's roots let this real path be changed.
Result<> check_writable(const Caller& caller, std::string_view real_path, std::string_view path);

}  // namespace envd::fs
