#include "fs/saved_watch.hpp"

#include "fs/link_owners.hpp"
#include "fs/watch_tracker.hpp"

namespace envd::fs {

void Bookmark::save(SavedTracker& into) const {
  into.real_path = real_path_;
  std::tie(into.device, into.inode) = id_;
  for (const User& user : link_owners_->users()) into.link_owners.push_back(user.uid);
}

Bookmark Bookmark::adopt(const SavedTracker& saved) {
  const auto owners = std::make_shared<LinkOwners>();
  for (const uid_t uid : saved.link_owners) owners->add(uid);
  Bookmark bookmark;
  bookmark.real_path_ = saved.real_path;
  bookmark.id_ = {saved.device, saved.inode};
  bookmark.link_owners_ = owners;
  return bookmark;
}

void WatchedTree::save(SavedTracker& into) const {
  into.top = top_;
  for (const auto& [wd, position] : nodes_) into.directories.push_back({position.first, position.second, wd});
}

void WatchedTree::adopt(const SavedTracker& saved) {
  top_ = saved.top;
  for (const auto& [parent, name, wd] : saved.directories) {
    nodes_[wd] = {parent, name};
    name_bytes_ += name.size();
    if (parent >= 0) children_[{parent, name}] = wd;
    if (parent < 0 && wd != top_) detached_[wd] = false;
  }
}

SavedTracker WatchTracker::save() const {
  SavedTracker saved{.caller = caller_,
                     .options = options_,
                     .path = path_,
                     .moving = moving_,
                     .moving_cookie = moving_cookie_,
                     .replacement_cookie = replacement_cookie_};
  bookmark_->save(saved);
  tree_.save(saved);
  for (const auto& [parent, name] : announced_.names) saved.announced.push_back({parent, name});
  for (const auto& [parent, name] : announced_before_.names) saved.announced_before.push_back({parent, name});
  return saved;
}

void WatchTracker::adopt(const SavedTracker& saved) {
  path_ = saved.path;
  bookmark_ = Bookmark::adopt(saved);
  tree_.adopt(saved);
  tree_charge_.force(tree_.footprint());
  for (const int wd : tree_.all()) inotify_.subscribe_again(inbox_, wd);
  moving_ = saved.moving;
  moving_cookie_ = saved.moving_cookie;
  replacement_cookie_ = saved.replacement_cookie;
  for (const SavedTracker::Name& each : saved.announced) announced_.names.emplace(each.parent, each.name);
  for (const SavedTracker::Name& each : saved.announced_before) announced_before_.names.emplace(each.parent, each.name);
}

}  // namespace envd::fs
