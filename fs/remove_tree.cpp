#include "fs/remove_tree.hpp"

#include "fs/tree_walk.hpp"

namespace envd::fs {
namespace {

class Remover {
 public:
  explicit Remover(const RemovalCheck& check) : check_(check) {}

  Result<> remove_leaf(const Place& place) {
    if (check_) TRY(check_(place));
    return remove(place, 0);
  }

  // A directory with more names than the memory budget holds takes several passes.
  Result<> remove_contents(const Place& place) {
    TRY_LET(top, place.enter());
    while (true) {
      TRY_LET(walk, TreeWalk::open(top, place.path(), TreeWalk::WhenFull::visit_some));
      has_removed_any_ = false;
      Result<> outcome;
      while (walk.next(true)) {
        auto removed = remove_current(walk);
        if (outcome) outcome = std::move(removed);
      }
      if (!walk.has_left_names_out() || !has_removed_any_) return outcome;
    }
  }

 private:
  Result<> remove(const Place& place, int flags) {
    TRY(place.remove(flags));
    has_removed_any_ = true;
    return {};
  }

  Result<> remove_current(TreeWalk& walk) {
    const Place place = walk.place();
    if (!walk.is_directory()) return remove_leaf(place);
    // Try rmdir first, since an empty directory can be removed even if it cannot be read.
    auto removed = remove(place, AT_REMOVEDIR);
    if (removed || walk.is_revisit()) return removed;
    auto entered = walk.enter();
    return entered || !has_vanished(entered.error()) ? entered : remove_leaf(place);
  }

  const RemovalCheck& check_;
  bool has_removed_any_ = false;  // in this pass
};

}  // namespace

Result<> remove_tree(const Place& place, const RemovalCheck& check) {
  Remover remover(check);
  const auto status = place.status();
  if (!status || !S_ISDIR(status->st_mode)) return remover.remove_leaf(place);
  if (place.remove(AT_REMOVEDIR)) return {};
  if (place.is_restricted()) TRY(place.check_remove());  // fail before emptying it
  if (auto emptied = remover.remove_contents(place); !emptied && emptied.error().os_error != ENOENT) return emptied;
  return place.remove(AT_REMOVEDIR);
}

}  // namespace envd::fs
