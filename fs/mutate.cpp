#include "fs/mutate.hpp"

#include <cstdio>

#include "fs/create.hpp"
#include "fs/kernel.hpp"
#include "fs/path.hpp"
#include "fs/resolve.hpp"
#include "fs/tree_walk.hpp"

namespace envd::fs {
namespace {

Result<Entry> entry_at(const Caller& caller, const Place& place, const std::string& path) {
  return describe(caller, *Accounts::current(),
                  {place.directory.get(), place.name, path, place.real_path, place.link_owners});
}

// Paths that are far more often a slip, such as an unset variable, than a wish.
Result<std::string> expand_deliberate(const Caller& caller, std::string_view path, std::string_view action) {
  if (path.empty()) return fail(Code::invalid_argument, "cannot {} an empty path", action);
  TRY_LET(full, caller.expand(path));
  const std::string_view name = base_name(full);
  if (name == "/" || name == "." || name == "..")
    return fail(Code::invalid_argument, "refusing to {} '{}'", action, full);
  return full;
}

// Finds a name that is to be taken away or replaced.
Result<Place> resolve_name(const Caller& caller, const std::string& path, MissingParents parents) {
  TRY_LET(place, resolve(caller, path, {.follow = false, .writes = true, .parents = parents}));
  if (caller.trees().holds_a_tree(place.real_path)) {
    return fail(Code::permission_denied, "path '{}' is, or holds, a tree named by --fs-root", path);
  }
  TRY(place.link_owners.may_change_name(place.directory.get(), place.name, path));
  return std::move(place);
}

Result<> unlink_name(int directory, const std::string& name, int flags, std::string_view path) {
  if (::unlinkat(directory, name.c_str(), flags) == 0 || errno == ENOENT) return {};
  return path_error(errno, "remove", path);
}

Result<> remove_current(TreeWalk& walk) {
  const std::string path = walk.path();
  TRY(walk.link_owners().may_change_name(walk.directory(), walk.name(), path));
  if (!walk.is_directory()) return unlink_name(walk.directory(), walk.name(), 0, path);
  // Tried first, since an empty directory can go even if it cannot be read.
  auto removed = unlink_name(walk.directory(), walk.name(), AT_REMOVEDIR, path);
  if (removed || walk.is_revisit()) return removed;
  auto entered = walk.enter();
  if (entered || !has_vanished(entered.error())) return entered;
  return unlink_name(walk.directory(), walk.name(), 0, path);
}

// Like rm, it removes all that it can, and reports the first failure.
Result<> remove_contents(const Place& place, const std::string& path) {
  TRY_LET(top, open_directory(place, path));
  TRY_LET(walk, TreeWalk::open(top.fd.get(), path, top.link_owners));
  Result<> outcome;
  while (walk.next(true)) {
    auto removed = remove_current(walk);
    if (outcome) outcome = std::move(removed);
  }
  return outcome;
}

}  // namespace

Result<Entry> make_directory(const Caller& caller, std::string_view path) {
  TRY_LET(full, caller.expand(path));
  TRY_LET(place, resolve(caller, full, {.follow = false, .parents = MissingParents::create}));
  auto existing = entry_at(caller, place, full);
  if (!existing) {
    TRY(check_writable(caller, place.real_path, full));
    TRY(place.link_owners.may_change_name(place.directory.get(), place.name, full));
    const auto made = create_directory(place.directory.get(), place.name, 0755, caller.owner, full);
    if (!made && made.error().os_error != EEXIST) return made.error();
    existing = entry_at(caller, place, full);
    if (made || !existing) return existing;
  }
  if (existing->kind == Kind::directory) return fail(Code::already_exists, "directory '{}' already exists", full);
  return fail(Code::invalid_argument, "path '{}' already exists, and is not a directory", full);
}

Result<Entry> move(const Caller& caller, std::string_view source, std::string_view destination) {
  TRY_LET(from_path, expand_deliberate(caller, source, "move"));
  TRY_LET(to_path, expand_deliberate(caller, destination, "move to"));
  TRY_LET(from, resolve_name(caller, from_path, MissingParents::fail));
  TRY_LET(moved, status_at(from.directory.get(), from.name, from_path));
  TRY_LET(to, resolve_name(caller, to_path, MissingParents::tolerate));
  if (to.real_path != from.real_path && is_within(to.real_path, from.real_path)) {
    return fail(Code::invalid_argument, "cannot move '{}' into itself", from_path);
  }
  if (to.lacks_parents) {
    TRY_LET(made, resolve_name(caller, to_path, MissingParents::create));
    to = std::move(made);
  }
  const auto replaced = status_at(to.directory.get(), to.name, to_path);
  if (replaced && S_ISDIR(replaced->st_mode) && !is_same_file(*replaced, moved)) {
    return fail(Code::already_exists, "cannot move '{}' to '{}': a directory is there", from_path, to_path);
  }
  if (::renameat(from.directory.get(), from.name.c_str(), to.directory.get(), to.name.c_str()) < 0) {
    return os_error(errno, "cannot move '{}' to '{}'", from_path, to_path);
  }
  return entry_at(caller, to, to_path);
}

Result<> remove(const Caller& caller, std::string_view path) {
  TRY_LET(full, expand_deliberate(caller, path, "remove"));
  const auto place = resolve_name(caller, full, MissingParents::fail);
  if (!place) return place.error().os_error == ENOENT ? Result<>() : place.error();
  const int parent = place->directory.get();
  const auto status = status_at(parent, place->name, full);
  if (!status || !S_ISDIR(status->st_mode)) return unlink_name(parent, place->name, 0, full);
  if (unlink_name(parent, place->name, AT_REMOVEDIR, full)) return {};
  if (auto emptied = remove_contents(*place, full); !emptied && emptied.error().os_error != ENOENT) return emptied;
  return unlink_name(parent, place->name, AT_REMOVEDIR, full);
}

}  // namespace envd::fs
