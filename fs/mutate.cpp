#include "fs/mutate.hpp"

#include "fs/move_across.hpp"
#include "fs/path.hpp"
#include "fs/remove_tree.hpp"
#include "fs/resolve.hpp"

namespace envd::fs {
namespace {

Result<Entry> entry_at(const Caller& caller, const Resolved& place) {
  return describe(caller, *Accounts::current(), place, place.real_path);
}

// Expands a path, but rejects "", "/", "." and "..", which are usually mistakes such as an unset variable.
Result<std::string> expand_checked(const Caller& caller, std::string_view path, std::string_view action) {
  if (path.empty()) return fail(Code::invalid_argument, "cannot {} an empty path", action);
  TRY_LET(full, caller.expand(path));
  const std::string_view name = base_name(full);
  if (name == "/" || name == "." || name == "..")
    return fail(Code::invalid_argument, "refusing to {} '{}'", action, full);
  return full;
}

// Resolves a name that is about to be removed or replaced.
Result<Resolved> resolve_name(const Caller& caller, const std::string& path, MissingParents parents) {
  TRY_LET(place, resolve(caller, path, {.follow = false, .writes = true, .parents = parents}));
  if (caller.trees().holds_a_tree(place.real_path)) {
    return fail(Code::permission_denied, "path '{}' is, or holds, a tree named by --fs-root", path);
  }
  return std::move(place);
}

}  // namespace

Result<Entry> make_directory(const Caller& caller, std::string_view path) {
  TRY_LET(full, caller.expand(path));
  TRY_LET(place, resolve(caller, full, {.follow = false, .parents = MissingParents::create}));
  auto existing = entry_at(caller, place);
  if (!existing) {
    TRY(check_writable(caller, place.real_path, full));
    const auto made = place.make_directory(0755, caller.owner);
    if (!made && made.error().os_error != EEXIST) return made.error();
    existing = entry_at(caller, place);
    if (made || !existing) return existing;
  }
  if (existing->kind == Kind::directory) return fail(Code::already_exists, "directory '{}' already exists", full);
  return fail(Code::invalid_argument, "path '{}' already exists, and is not a directory", full);
}

Result<Entry> move(const Caller& caller, std::string_view source, std::string_view destination) {
  TRY_LET(from_path, expand_checked(caller, source, "move"));
  TRY_LET(to_path, expand_checked(caller, destination, "move to"));
  TRY_LET(from, resolve_name(caller, from_path, MissingParents::fail));
  TRY_LET(moved, from.status());
  TRY_LET(to, resolve_name(caller, to_path, MissingParents::tolerate));
  if (to.real_path != from.real_path && is_within(to.real_path, from.real_path)) {
    return fail(Code::invalid_argument, "cannot move '{}' into itself", from_path);
  }
  if (to.lacks_parents) {
    TRY(from.check_remove());  // fail before creating the parents
    TRY_LET(made, resolve_name(caller, to_path, MissingParents::create));
    to = std::move(made);
  }
  const auto replaced = to.status();
  if (replaced && S_ISDIR(replaced->st_mode) && !is_same_file(*replaced, moved)) {
    return fail(Code::already_exists, "cannot move '{}' to '{}': a directory is there", from_path, to_path);
  }
  if (replaced && S_ISDIR(moved.st_mode) && !S_ISDIR(replaced->st_mode)) {
    return fail(Code::already_exists, "cannot move the directory '{}' to '{}': a file is there", from_path, to_path);
  }
  if (auto renamed = from.rename_to(to); !renamed) {
    if (renamed.error().os_error == EBUSY)
      return renamed.error().with_code(Code::failed_precondition);  // a mount point
    if (renamed.error().os_error != EXDEV) return renamed.error();
    // Both paths may be the same file through two mounts; a copy would replace it and then remove it.
    if (!replaced || !is_same_file(*replaced, moved)) TRY(move_across(from, to));
  }
  return entry_at(caller, to);
}

Result<> remove(const Caller& caller, std::string_view path) {
  TRY_LET(full, expand_checked(caller, path, "remove"));
  const auto place = resolve_name(caller, full, MissingParents::fail);
  if (!place) return place.error().os_error == ENOENT ? Result<>() : place.error();
  return remove_tree(*place);
}

}  // namespace envd::fs
