#include "fs/move_across.hpp"

#include <algorithm>
#include <vector>

#include "fs/copy.hpp"
#include "fs/hard_links.hpp"
#include "fs/path.hpp"
#include "fs/remove_tree.hpp"
#include "fs/staged_name.hpp"
#include "fs/tree_walk.hpp"

namespace envd::fs {
namespace {

Owner owner_of(const struct stat& status) { return {status.st_uid, status.st_gid}; }

// A snapshot of a tree, as an eight-byte hash per entry, for detecting changes.
class Survey {
 public:
  // Fails if any entry could not be both copied and removed.
  static Result<Survey> of(const Place& top) {
    Survey survey;
    TRY(survey.add(top));
    auto directory = top.enter();
    if (directory) TRY(survey.add_contents(std::move(*directory), top.path()));
    if (!directory && directory.error().os_error != ENOTDIR) return directory.error();
    std::ranges::sort(survey.fingerprints_);
    return survey;
  }

  bool is_same_as(const Survey& other) const {
    return fingerprints_ == other.fingerprints_ && change_times_ == other.change_times_;
  }

  Result<> check_unchanged(const Place& place) const {
    const auto status = place.status();
    if (!status || std::ranges::binary_search(fingerprints_, fingerprint_of(place, *status))) return {};
    return fail(Code::aborted, "'{}' has changed since, and is left there", place.path());
  }

 private:
  // Leaves out ctime, which changes when another hard link to the file is removed.
  static std::size_t fingerprint_of(const Place& place, const struct stat& status) {
    return std::hash<std::string>()(
        fmt::format("{} {} {}.{}", place.path(), status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec));
  }

  Result<> add(const Place& place) {
    TRY_LET(status, place.status());
    TRY(place.check_remove());
    if (S_ISBLK(status.st_mode) || S_ISCHR(status.st_mode)) {
      return fail(Code::failed_precondition, "'{}' is a device", place.path());
    }
    TRY(charge_.add(sizeof(std::size_t), "so many names"));
    fingerprints_.push_back(fingerprint_of(place, status));
    change_times_ += static_cast<std::uint64_t>(status.st_ctim.tv_sec) * 1'000'000'000 + status.st_ctim.tv_nsec;
    return {};
  }

  Result<> add_contents(Directory directory, const std::string& path) {
    TRY_LET(walk, TreeWalk::open(std::move(directory), path));
    while (walk.next()) {
      TRY(add(walk.place()));
      if (walk.is_directory()) TRY(walk.enter());
    }
    return {};
  }

  std::vector<std::size_t> fingerprints_;
  std::uint64_t change_times_ = 0;  // sum of all ctimes
  Charge charge_;
};

Result<> copy_file(const Place& from, const Place& to) {
  TRY_LET(original, from.open(O_RDONLY));
  TRY_LET(status, original.status(from.path()));
  if (!S_ISREG(status.st_mode)) return fail(Code::aborted, "'{}' was replaced meanwhile", from.path());
  TRY_LET(copy, to.make_file());
  for (const auto [begin, end] : data_extents(original.fd(), status)) {
    TRY(copy_part(original.fd(), copy.fd(), begin, end, to.path()));
  }
  if (::ftruncate(copy.fd(), status.st_size) < 0) return path_error(errno, "write", to.path());
  TRY(copy_attributes(original.fd(), copy.fd(), WithMetadata::yes, to.path()));
  TRY(copy.set_owner(owner_of(status), to.path()));
  // Drop setuid and setgid: the source may be on a nosuid mount where any user can forge owners.
  TRY(copy.set_mode(status.st_mode & 01777, to.path()));
  TRY(flush_errors(copy.fd(), to.path()));
  return copy.set_modified(status.st_mtim, to.path());
}

// Copies anything but a directory.
Result<> copy_leaf(const Place& from, const struct stat& status, const Place& to) {
  if (S_ISREG(status.st_mode)) return copy_file(from, to);
  if (S_ISLNK(status.st_mode)) {
    TRY_LET(target, from.read_link());
    TRY(to.make_link(target, owner_of(status)));
  } else {
    TRY(to.make_node(status.st_mode, owner_of(status)));
  }
  to.set_modified(status.st_mtim);
  return {};
}

class TreeCopier {
 public:
  Result<> copy(const Place& from, const Place& to) {
    TRY_LET(top, begin_directory(from, to));
    TRY_LET(walk, TreeWalk::open(std::move(top), from.path()));
    while (walk.next(true)) {
      const std::string path = join_path(to.path(), walk.relative_path());
      TRY(walk.is_revisit() ? end_directory(path) : copy_current(walk, levels_.back().copy.at(walk.name(), path)));
    }
    return end_directory(to.path());
  }

 private:
  struct Level {
    Directory original;
    struct stat status;
    Directory copy;
  };

  Result<> copy_current(TreeWalk& walk, const Place& to) {
    const Place from = walk.place();
    TRY_LET(status, from.status());
    if (S_ISDIR(status.st_mode)) {
      TRY_LET(directory, begin_directory(from, to));
      return walk.enter(std::move(directory));
    }
    const std::string* first = hard_links_.first_name(status, walk.relative_path());
    if (!first) return copy_leaf(from, status, to);
    TRY_LET(directory, levels_.front().copy.below(parent_of(*first)));
    const auto linked = to.make_hard_link(directory.at(std::string(base_name(*first)), *first), owner_of(status));
    return linked ? linked : copy_leaf(from, status, to);  // not every filesystem has hard links
  }

  // Creates the copy of a directory, and returns the source directory.
  Result<Directory> begin_directory(const Place& from, const Place& to) {
    TRY_LET(original, from.enter());
    TRY_LET(status, original.status(from.path()));
    if (!levels_.empty()) {  // with a bind mount, the paths may not show that the destination is inside the source
      TRY_LET(top_copy, levels_.front().copy.status(to.path()));
      if (is_same_file(status, top_copy)) return fail(Code::invalid_argument, "the destination lies inside it");
    }
    TRY_LET(copy, to.make_directory(S_IRWXU, owner_of(status)));
    levels_.push_back({original, status, std::move(copy)});
    return std::move(original);
  }

  Result<> end_directory(std::string_view path) {
    const Level level = std::move(levels_.back());
    levels_.pop_back();
    TRY(level.copy.copy_attributes_of(level.original, path));
    TRY(level.copy.set_modified(level.status.st_mtim, path));
    return level.copy.set_mode(level.status.st_mode & 07777, path);
  }

  std::vector<Level> levels_;
  HardLinks hard_links_;
};

// Returns the survey of what was copied.
Result<Survey> copy_into_place(const Place& source, const Place& staged, const Place& destination) {
  TRY_LET(before, Survey::of(source));
  TRY_LET(status, source.status());
  const auto copied = S_ISDIR(status.st_mode) ? TreeCopier().copy(source, staged) : copy_leaf(source, status, staged);
  if (!copied && !has_vanished(copied.error())) return copied.error();
  const auto after = Survey::of(source);
  if (!after && !has_vanished(after.error())) return after.error();
  if (!after || !after->is_same_as(before)) return fail(Code::aborted, "it changed while it was copied");
  TRY(copied);
  TRY(staged.rename_to(destination));
  return std::move(before);
}

}  // namespace

Result<> move_across(const Place& source, const Place& destination) {
  const Place staged = destination.directory().at(make_staged_name(false), destination.path());
  const auto copied = copy_into_place(source, staged, destination);
  if (!copied) {
    std::ignore = remove_tree(staged);
    return copied.error().with_context(
        fmt::format("cannot move '{}' to '{}', on another filesystem", source.path(), destination.path()));
  }
  const auto removed = remove_tree(source, [&copied](const Place& place) { return copied->check_unchanged(place); });
  if (removed) return {};
  return removed.error().with_context(
      fmt::format("'{}' was copied to '{}', but not all of it was removed", source.path(), destination.path()));
}

}  // namespace envd::fs
