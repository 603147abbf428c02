#include "fs/watch_tracker.hpp"

#include <sys/inotify.h>

#include "base/text.hpp"
#include "fs/path.hpp"
#include "fs/staged_name.hpp"
#include "fs/tree_walk.hpp"

namespace envd::fs {
namespace {

constexpr std::size_t announced_size = 80;

bool is_skippable(const Error& error) { return has_vanished(error) || error.code == Code::permission_denied; }

// inotify reports a file that was opened with O_TMPFILE as "#<inode number>".
bool looks_unnamed(std::string_view name) { return name.starts_with('#') && parse_integer<ino_t>(name.substr(1)); }

}  // namespace

WatchTracker::WatchTracker(Inotify& inotify, std::shared_ptr<Inbox> inbox, Caller caller, WatchOptions options)
    : inotify_(inotify), inbox_(std::move(inbox)), caller_(std::move(caller)), options_(options) {}

WatchTracker::~WatchTracker() { unsubscribe(tree_.all()); }

Result<> WatchTracker::arm(std::string_view path) {
  TRY_LET(full, caller_.expand(path));
  TRY_LET(place, resolve(caller_, full));
  TRY_LET(directory, open_directory(place));
  if (!options_.allow_remote && directory.filesystem() == Filesystem::remote) {
    return fail(Code::invalid_argument,
                "path '{}' is on a network or FUSE filesystem, where only changes made in this machine are seen; "
                "set allow_network_mounts to watch it all the same",
                full);
  }
  path_ = std::move(full);
  TRY_LET(bookmark, Bookmark::of(directory, std::move(place.real_path)));
  bookmark_ = std::move(bookmark);
  TRY_LET(wd, subscribe(directory, ""));
  tree_.set_top(wd);
  return options_.recursive ? scan(directory, wd, "", Found::nothing, Found::nothing) : Result<>();
}

Result<EventQueue<WatchEvent>> WatchTracker::translate(EventQueue<RawEvent> batch, std::size_t room) {
  room_ = room;
  announced_before_ = std::exchange(announced_, {});
  Result<> outcome;
  while (outcome && !batch.events.empty()) {
    outcome = handle(batch.pop());
    if (outcome) outcome = check_room();
  }
  unsubscribe(tree_.erase_abandoned());
  tree_charge_.force(tree_.footprint());
  top_.reset();
  auto events = std::exchange(reported_, {});
  TRY(outcome);
  return events;
}

Result<> WatchTracker::check_room() const {
  if (reported_.events.size() > room_) return too_many_events();
  if (reported_.charge.bytes() > Charge::always_granted && is_overdrawn(Account::watch_events))
    return no_room_for_events();
  return {};
}

Result<> WatchTracker::handle(const RawEvent& event) {
  if (event.name.empty()) {
    handle_own(event);
    return {};
  }
  const auto directory = tree_.path_of(event.wd);
  if (!directory) return {};
  if (is_staged_name(event.name)) {
    if (event.mask & IN_MOVED_FROM && is_staged_replacement(event.name)) replacement_cookie_ = event.cookie;
    return {};
  }
  const std::string relative = join_path(*directory, event.name);
  if (event.mask & (IN_CREATE | IN_MOVED_TO)) return handle_arrival(event, relative);
  if (event.mask & (IN_MODIFY | IN_ATTRIB)) {
    if (looks_unnamed(event.name) && !entry_of(relative)) return {};
    report(relative, event.mask & IN_MODIFY ? Change::write : Change::chmod);
    return {};
  }
  announced_.names.erase({event.wd, event.name});
  announced_before_.names.erase({event.wd, event.name});
  report(relative, event.mask & IN_DELETE ? Change::remove : Change::rename);
  if (event.mask & IN_MOVED_FROM && event.mask & IN_ISDIR) {
    moving_ = tree_.detach(event.wd, event.name);
    moving_cookie_ = event.cookie;
  }
  return {};
}

// An event about a watched directory itself. Below the top, its parent reports the same by name.
void WatchTracker::handle_own(const RawEvent& event) {
  const bool is_top = tree_.is_top(event.wd) && tree_.contains(event.wd);
  if (is_top && event.mask & (IN_DELETE_SELF | IN_UNMOUNT)) report("", Change::remove);
  if (is_top && event.mask & IN_MOVE_SELF) report("", Change::rename);
  if (is_top && event.mask & IN_ATTRIB) report("", Change::chmod);
  // If the top directory has moved, it may now be outside the caller's roots.
  if (event.mask & IN_IGNORED || (is_top && event.mask & IN_MOVE_SELF)) unsubscribe(tree_.erase(event.wd));
}

Result<> WatchTracker::handle_arrival(const RawEvent& event, const std::string& relative) {
  const Name name{event.wd, event.name};
  const bool was_moved = event.mask & IN_MOVED_TO;
  const bool is_already_reported = was_moved ? event.cookie == replacement_cookie_
                                             : announced_.names.erase(name) + announced_before_.names.erase(name) > 0;
  if (!is_already_reported) report(relative, Change::create);
  if (!options_.recursive || !(event.mask & IN_ISDIR)) return {};
  if (was_moved && moving_ && event.cookie == moving_cookie_ && tree_.contains(*moving_)) {
    tree_.attach(*moving_, event.wd, event.name);
  }
  // Scan even a known directory: a subdirectory created just before the move could not be found by its old path.
  auto adopted = adopt(event.wd, relative, was_moved ? Found::created : Found::created_and_written);
  return adopted || is_skippable(adopted.error()) ? Result<>() : adopted;
}

Result<> WatchTracker::adopt(int parent, const std::string& relative, Found found) {
  const std::string name(base_name(relative));
  TRY_LET(place, place_of(relative));
  TRY_LET(directory, place.enter());
  bool is_new = false;
  TRY_LET(wd, watch_child(directory, {parent, name}, relative, is_new));
  if (wd < 0) return {};
  return scan(directory, wd, relative, is_new ? found : Found::nothing, found);
}

// Each directory is watched before it is read, so no new entry is missed.
Result<> WatchTracker::scan(const Directory& directory, int wd, const std::string& relative, Found here, Found below) {
  TRY_LET(walk, TreeWalk::open(directory, relative));
  std::vector<std::pair<int, Found>> levels{{wd, here}};
  while (walk.next()) {
    if (is_staged_name(walk.name())) continue;
    levels.resize(walk.depth());
    const auto [parent, found] = levels.back();
    if (found != Found::nothing) {
      TRY(check_room());
      TRY(announced_.charge.add(announced_size + heap_size(walk.name()), "the names that a watch has found"));
      announced_.names.insert({parent, walk.name()});
      report(walk.path(), Change::create);
      const auto status = walk.place().status();
      const bool has_content = status && S_ISREG(status->st_mode) && status->st_size > 0;
      if (has_content && found == Found::created_and_written) report(walk.path(), Change::write);
    }
    if (!walk.is_directory()) continue;
    const auto child = walk.place().enter();
    bool is_new = false;
    const auto added = child ? watch_child(*child, {parent, walk.name()}, walk.path(), is_new) : child.error();
    if (added && *added < 0) continue;
    const auto entered = added ? walk.enter(*child) : added.error();
    if (entered) levels.emplace_back(*added, is_new ? below : Found::nothing);
    if (!entered && !is_skippable(entered.error())) return entered;
  }
  return {};
}

Result<int> WatchTracker::watch_child(const Directory& directory, const Name& name, const std::string& relative,
                                      bool& is_new) {
  TRY(tree_charge_.resize(tree_.footprint(), "so many watched directories"));
  TRY_LET(wd, subscribe(directory, relative));
  is_new = !tree_.contains(wd);
  if (tree_.attach(wd, name.first, name.second)) return wd;
  if (is_new) unsubscribe({wd});
  return -1;
}

Result<int> WatchTracker::subscribe(const Directory& directory, const std::string& relative) {
  return inotify_.subscribe(inbox_, directory,
                            caller_.trees().confines() ? "" : join_path(bookmark_->real_path(), relative));
}

void WatchTracker::unsubscribe(const std::vector<int>& numbers) {
  for (const int wd : numbers) inotify_.unsubscribe(*inbox_, wd);
}

Result<Place> WatchTracker::place_of(const std::string& relative) {
  if (!top_) {
    TRY_LET(again, bookmark_->reopen(caller_));
    top_ = std::move(again);
  }
  TRY_LET(parent, top_->below(parent_of(relative)));
  return parent.at(std::string(relative.empty() ? "." : base_name(relative)), join_path(path_, relative));
}

std::unique_ptr<Entry> WatchTracker::entry_of(const std::string& relative) {
  const auto place = place_of(relative);
  if (!place) return nullptr;
  auto entry = describe(caller_, *Accounts::current(), *place, join_path(bookmark_->real_path(), relative));
  return entry ? std::make_unique<Entry>(std::move(*entry)) : nullptr;
}

void WatchTracker::report(const std::string& relative, Change change) {
  const bool has_entry = options_.include_entry && change != Change::remove && change != Change::rename;
  reported_.push({relative.empty() ? "." : relative, change, has_entry ? entry_of(relative) : nullptr});
}

}  // namespace envd::fs
