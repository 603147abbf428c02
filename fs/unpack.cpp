#include <climits>
#include <functional>

#include "fs/archive.hpp"
#include "fs/create.hpp"
#include "fs/path.hpp"
#include "fs/staged_name.hpp"
#include "fs/tar_reader.hpp"
#include "fs/unpack_target.hpp"

namespace envd::fs {
namespace {

using Type = TarEntry::Type;

Error refuse(const TarEntry& entry, std::string_view reason) {
  return fail(Code::invalid_argument, "archive entry '{}' {}", entry.path, reason);
}

// Converts a path from the archive to a clean one relative to the target; empty for the target itself.
Result<std::string> inside(const TarEntry& entry, std::string_view path) {
  if (path.size() >= PATH_MAX) return fail(Code::invalid_argument, "an archive entry's path is too long");
  if (path.starts_with('/')) return refuse(entry, "leads outside the target directory");
  std::string clean;
  for (const std::string_view part : components(path)) {
    if (part == "..") return refuse(entry, "leads outside the target directory");
    clean.append(clean.empty() ? "" : "/").append(part);
  }
  return clean;
}

// Whether the name exists. Fails if it is a directory or a special file, which may not be replaced.
Result<bool> is_taken(const TarEntry& entry, const Place& place) {
  const auto old = place.status();
  if (!old) return false;
  if (S_ISREG(old->st_mode) || S_ISLNK(old->st_mode)) return true;
  return refuse(entry, S_ISDIR(old->st_mode) ? "would replace a directory" : "would replace a special file");
}

// Calls `make` to create the name or, with `replaces`, a temporary name that is then renamed over it.
Result<> put(const Place& place, bool replaces, const std::function<Result<>(const Place&)>& make) {
  if (!replaces) return make(place);
  const Place staged = place.directory().at(make_staged_name(true), place.path());
  Result<> outcome = make(staged);
  if (outcome) outcome = staged.rename_to(place);
  std::ignore = staged.remove();  // rename between two hard links of one file leaves both
  return outcome;
}

class Unpacker {
 public:
  Unpacker(UnpackTarget& target, TarReader& reader) : target_(target), reader_(reader), cursor_(target) {}

  Result<> add(const TarEntry& entry) {
    TRY_LET(relative, inside(entry, entry.path));
    if (entry.type == Type::other) return {};
    if (entry.type == Type::directory) return add_directory(entry, relative);
    if (relative.empty()) return refuse(entry, "has no name");
    TRY(target_.check_writable(relative));
    TRY(go_to(entry, parent_of(relative), 0755));
    const Place place = cursor_.here().at(std::string(base_name(relative)), entry.path);
    // In a new directory, skip the stat for a regular file: add_file handles EEXIST itself.
    TRY_LET(replaces, entry.type == Type::file && cursor_.here_is_new() ? Result<bool>(false) : is_taken(entry, place));
    if (entry.type == Type::file) TRY(add_file(entry, place, replaces));
    if (entry.type == Type::symlink) TRY(add_symlink(entry, place, replaces));
    if (entry.type == Type::hard_link) TRY(add_hard_link(entry, place, replaces));
    ++totals_.files;
    return {};
  }

  ArchiveTotals totals() const { return totals_; }

 private:
  Result<> go_to(const TarEntry& entry, std::string_view relative, mode_t mode) {
    auto arrived = cursor_.go_to(relative, mode);
    if (arrived || arrived.error().os_error != ENOTDIR) return arrived;
    return refuse(entry, "would be written through " + arrived.error().message);
  }

  Result<> add_directory(const TarEntry& entry, const std::string& relative) {
    if (relative.empty() && !target_.is_new) return {};  // "./" must not change the mode of /tmp or a home
    TRY(target_.check_writable(relative));
    TRY(go_to(entry, relative, (entry.mode & 0777) | S_IRWXU));
    return cursor_.set_when_left(entry.mode & 01777, entry.modified);
  }

  Result<> add_file(const TarEntry& entry, const Place& place, bool replaces) {
    TRY_LET(staged, place.stage(entry.mode & 0777, replaces));
    TRY(reader_.extract(entry, staged.fd()));
    if (!is_for_self_) TRY(set_owner(staged.fd(), owner_, entry.path));
    if (entry.mode & creation_mask()) ::fchmod(staged.fd(), entry.mode & 0777);
    auto renamed = place.put(staged, replaces);
    if (!renamed && renamed.error().os_error == EEXIST) {
      TRY(is_taken(entry, place));
      replaces = true;
      renamed = place.put(staged, replaces);
    }
    TRY(renamed);
    if (!*renamed) TRY(copy_in_place(entry, staged, place, replaces));
    place.set_modified(entry.modified);
    totals_.bytes += entry.size;
    return {};
  }

  Result<> copy_in_place(const TarEntry& entry, const StagedFile& staged, const Place& place, bool replaces) const {
    if (replaces) TRY(place.check_write(true));
    TRY_LET(file, replaces ? place.open(O_WRONLY) : place.make_file());
    TRY_LET(status, file.status(entry.path));
    if (!S_ISREG(status.st_mode) || status.st_nlink > 1) return refuse(entry, "cannot replace what is there");
    auto copied = staged.copy_over(file.fd(), entry.path);
    if (!copied && !replaces) std::ignore = place.remove();
    if (!copied) return copied;
    TRY(file.set_mode(entry.mode & 0777, entry.path));
    return file.set_owner(owner_, entry.path);
  }

  Result<> add_symlink(const TarEntry& entry, const Place& place, bool replaces) const {
    if (entry.target.empty()) return refuse(entry, "is a link to nothing");
    TRY(put(place, replaces, [&](const Place& at) { return at.make_link(entry.target, owner_); }));
    place.set_modified(entry.modified);
    return {};
  }

  Result<> add_hard_link(const TarEntry& entry, const Place& place, bool replaces) const {
    TRY_LET(relative, inside(entry, entry.target));
    TRY(target_.check_writable(relative));  // or the new link would allow writing to it
    UnpackCursor finder(target_);
    const auto found = finder.go_to(parent_of(relative), std::nullopt);
    const Place original = finder.here().at(std::string(base_name(relative)), relative);
    const auto status = found ? original.status() : found.error();
    if (!status || (!S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode))) {
      return refuse(entry, fmt::format("is a hard link to '{}', which is not a file in the target", entry.target));
    }
    return put(place, replaces, [&](const Place& at) { return at.make_hard_link(original, owner_); });
  }

  UnpackTarget& target_;
  TarReader& reader_;
  UnpackCursor cursor_;
  Owner owner_ = target_.caller.owner;
  bool is_for_self_ = owner_.uid == ::geteuid() && owner_.gid == ::getegid();
  ArchiveTotals totals_;
};

Result<UnpackTarget> open_target(const Caller& caller, std::string_view path) {
  TRY_LET(place, resolve(caller, path, {.writes = true, .parents = MissingParents::create}));
  if (!place.status()) {
    auto made = place.make_directory(0755, caller.owner);
    if (made) return UnpackTarget{caller, std::move(*made), place.real_path, true};
    if (made.error().os_error != EEXIST) return made.error();
  }
  TRY_LET(top, open_directory(place));
  return UnpackTarget{caller, std::move(top), place.real_path, false};
}

Result<> add_all(Unpacker& unpacker, TarReader& reader, std::optional<TarEntry> entry, const UnpackOptions& options) {
  while (entry) {
    if (!options.file_name.empty()) {
      if (entry->type != Type::file || unpacker.totals().files > 0) return refuse(*entry, "is not the file expected");
      TRY(inside(*entry, entry->path));
      entry->path = options.file_name;
    }
    TRY(unpacker.add(*entry));
    TRY_LET(following, reader.next());
    entry = std::move(following);
  }
  if (options.file_name.empty() || unpacker.totals().files > 0) return {};
  return fail(Code::invalid_argument, "the archive holds no file");
}

}  // namespace

Result<ArchiveTotals> unpack(const Caller& caller, std::string_view path, Input& input, const UnpackOptions& options) {
  TRY_LET(full, caller.expand(path));
  // Check the destination before reading any data, and read the first header before creating any directory.
  TRY_LET(early, resolve(caller, full, {.writes = true, .parents = MissingParents::tolerate}));
  if (early.lacks_parents) TRY(early.check_write(false));
  TarReader reader(input);
  TRY_LET(first, reader.next());
  TRY_LET(target, open_target(caller, full));
  Unpacker unpacker(target, reader);
  TRY(add_all(unpacker, reader, std::move(first), options));
  return unpacker.totals();
}

Result<ArchiveTotals> unpack(const Caller& caller, std::string_view path, int input, const UnpackOptions& options) {
  DescriptorInput source(input);
  return unpack(caller, path, source, options);
}

}  // namespace envd::fs
