#include "fs/remove_tree.hpp"

#include "fs/tree_walk.hpp"

namespace envd::fs {
namespace {

Result<> remove_current(TreeWalk& walk) {
  const Place place = walk.place();
  if (!walk.is_directory()) return place.remove();
  // Tried first, since an empty directory can go even if it cannot be read.
  auto removed = place.remove(AT_REMOVEDIR);
  if (removed || walk.is_revisit()) return removed;
  auto entered = walk.enter();
  return entered || !has_vanished(entered.error()) ? entered : place.remove();
}

Result<> remove_contents(const Place& place) {
  TRY_LET(top, place.enter());
  TRY_LET(walk, TreeWalk::open(std::move(top), place.path()));
  Result<> outcome;
  while (walk.next(true)) {
    auto removed = remove_current(walk);
    if (outcome) outcome = std::move(removed);
  }
  return outcome;
}

}  // namespace

Result<> remove_tree(const Place& place) {
  const auto status = place.status();
  if (!status || !S_ISDIR(status->st_mode)) return place.remove();
  if (place.remove(AT_REMOVEDIR)) return {};
  if (place.is_restricted()) TRY(place.check_remove());  // rather than empty it first
  if (auto emptied = remove_contents(place); !emptied && emptied.error().os_error != ENOENT) return emptied;
  return place.remove(AT_REMOVEDIR);
}

}  // namespace envd::fs
