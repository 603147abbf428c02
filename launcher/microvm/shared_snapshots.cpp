#include "launcher/microvm/shared_snapshots.hpp"

#include <sys/file.h>

#include "launcher/files.hpp"
#include "launcher/microvm/image.hpp"
#include "launcher/remove_tree.hpp"
#include "launcher/state.hpp"

namespace envd::launcher {
namespace {

// STATE/copies/ID is a link to the shared snapshot, and marks the local one as only a copy.
constexpr std::string_view copies = "copies";

// The hidden name cannot collide with an id, since none starts with a dot.
std::string hidden_in(const std::string& parent, std::string_view id) {
  return path_in(parent, fmt::format(".{}", id));
}

Result<> mark_as_copy(const std::string& original) {
  TRY_LET(directory, state_directory(copies));
  TRY(make_private_directory(directory));
  const std::string link = path_in(directory, base_name(original));
  if (::symlink(original.c_str(), link.c_str()) < 0 && errno != EEXIST) return os_error(errno, "create '{}'", link);
  return {};
}

Result<> copy_image(const std::string& source, const std::string& parent) {
  const std::string staged = hidden_in(parent, base_name(source));
  const auto copy = [&]() -> Result<> {
    TRY(remove_tree(staged));
    TRY(run_tool({"cp", "--recursive", "--reflink=auto", "--sparse=auto", "--no-target-directory", source, staged}));
    // Removal begins with a rename, so if the source still exists, no file was removed during the copy.
    if (!exists(source)) return fail(Code::not_found, "template or snapshot {} was not found", base_name(source));
    return publish_image(staged, parent, base_name(source));
  };
  Result<> copied = copy();
  if (!copied) std::ignore = remove_tree(staged);
  return copied;
}

Result<> sweep_copy(const std::string& link, const std::string& snapshots) {
  const auto original = follow_link(link);
  if (!original || ::access(original->c_str(), F_OK) == 0 || errno != ENOENT) return {};
  // If the parent is missing too, the shared directory is just unmounted, so keep the copy.
  if (!exists(original->substr(0, original->rfind('/')))) return {};
  TRY(remove_tree(path_in(snapshots, base_name(link))));
  TRY(remove_tree(hidden_in(snapshots, base_name(link))));
  return unlink_file(link);
}

}  // namespace

Result<> export_snapshot(const std::string& local, const std::string& shared) {
  const std::string target = path_in(shared, base_name(local));
  TRY(make_private_directory(shared));
  if (!exists(target)) TRY(copy_image(local, shared));
  return mark_as_copy(target);
}

Result<> import_snapshot(const std::string& local, const std::string& shared) {
  const std::string original = path_in(shared, base_name(local));
  if (exists(local) || !exists(original)) return {};
  TRY_LET(parent, snapshots_directory());
  TRY(make_private_directory(parent));
  // Concurrent creates wait for a single copy.
  const Result<Fd> lock = lock_directory(parent, LOCK_EX);
  TRY(lock);
  if (exists(local)) return {};
  sweep_snapshot_copies();
  TRY(mark_as_copy(original));
  return copy_image(original, parent);
}

Result<> remove_shared_snapshot(const std::string& local, const std::string& shared) {
  const std::string hidden = hidden_in(shared, base_name(local));
  TRY(remove_tree(hidden));
  Result<> moved = move_path(path_in(shared, base_name(local)), hidden);
  if (!moved && moved.error().os_error != ENOENT) return moved;
  return remove_tree(hidden);
}

void sweep_snapshot_copies() {
  const auto directory = state_directory(copies);
  const auto snapshots = snapshots_directory();
  const auto names = directory ? list_names(*directory) : directory.error();
  if (!names || !snapshots) return;
  for (const std::string& name : *names) {
    if (const Result<> swept = sweep_copy(path_in(*directory, name), *snapshots); !swept) warn(swept.error().message);
  }
}

}  // namespace envd::launcher
