#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <functional>
#include <map>

#include "fs/archive.hpp"
#include "fs/create.hpp"
#include "fs/kernel.hpp"
#include "fs/path.hpp"
#include "fs/resolve.hpp"
#include "fs/staged_file.hpp"
#include "fs/staged_name.hpp"
#include "fs/tar_reader.hpp"

namespace envd::fs {
namespace {

using Type = TarEntry::Type;

constexpr std::size_t most_unsettled_bytes = 8 << 20;
constexpr std::size_t bytes_per_unsettled = 128;

Error refuse(const TarEntry& entry, std::string_view reason) {
  return fail(Code::invalid_argument, "archive entry '{}' {}", entry.path, reason);
}

// A path from the archive, as a clean one below the target; empty for the target itself.
Result<std::string> inside(const TarEntry& entry, std::string_view path) {
  if (path.size() >= PATH_MAX) return fail(Code::invalid_argument, "an archive entry's path is too long");
  const auto parts = components(path);
  if (path.starts_with('/') || std::find(parts.begin(), parts.end(), "..") != parts.end()) {
    return refuse(entry, "leads outside the target directory");
  }
  std::string clean;
  for (const std::string_view part : parts) clean = join_path(clean, part);
  return clean;
}

std::string_view parent_of(std::string_view relative) {
  const std::size_t slash = relative.rfind('/');
  return relative.substr(0, slash == std::string_view::npos ? 0 : slash);
}

// Setting this time alone is reported to watchers as a write.
void set_modified(int directory, const std::string& name, timespec time) {
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, time}};
  ::utimensat(directory, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

class Unpacker {
 public:
  Unpacker(const Caller& caller, TarReader& reader, Directory top, bool top_is_new)
      : caller_(caller), reader_(reader), top_(std::move(top)), top_is_new_(top_is_new) {}

  Result<> add(const TarEntry& entry) {
    TRY_LET(relative, inside(entry, entry.path));
    if (entry.type == Type::other) return {};
    if (entry.type == Type::directory) return add_directory(entry, relative);
    if (relative.empty()) return refuse(entry, "has no name");
    TRY(may_write(relative));
    TRY(go_to(entry, parent_of(relative)));
    const std::string name(base_name(relative));
    // A file finds out for itself if its name is taken, which in a new directory is not worth a look beforehand.
    TRY_LET(replaces, entry.type == Type::file && here_is_new() ? Result<bool>(false) : is_taken(entry, name));
    if (entry.type == Type::file) TRY(add_file(entry, name, replaces));
    if (entry.type == Type::symlink) TRY(add_symlink(entry, name, replaces));
    if (entry.type == Type::hard_link) TRY(add_hard_link(entry, name, replaces));
    ++totals_.files;
    return {};
  }

  // A directory gets its mode and time last: the mode may forbid what is still to come, which would change the time.
  void settle_directories() {
    for (const auto& [relative, wanted] : unsettled_) {
      const auto found = open_below(top_, relative);
      const auto directory = found ? open_name(found->get(), ".", O_RDONLY | O_DIRECTORY, "") : found.error();
      if (!directory) continue;
      const auto status = status_of(directory->get(), "");
      if (!status || (!wanted.is_new && !top_.link_owners.must_own(*status, ""))) continue;
      const std::array<timespec, 2> times{{{0, UTIME_OMIT}, wanted.modified}};
      ::futimens(directory->get(), times.data());
      ::fchmod(directory->get(), wanted.mode | (status->st_mode & S_ISGID));
    }
    unsettled_.clear();
    unsettled_bytes_ = 0;
  }

  ArchiveTotals totals() const { return totals_; }

 private:
  struct Held {
    std::string name;
    Fd fd;
    bool is_new;
  };
  struct Unsettled {
    mode_t mode;
    timespec modified;
    bool is_new;
  };

  int here() const { return held_.empty() ? top_.fd.get() : held_.back().fd.get(); }

  bool here_is_new() const { return held_.empty() ? top_is_new_ : held_.back().is_new; }

  // Fails if it is taken by something that may not be replaced.
  Result<bool> is_taken(const TarEntry& entry, const std::string& name) const {
    TRY(top_.link_owners.may_change_name(here(), name, entry.path));
    struct stat old{};
    if (::fstatat(here(), name.c_str(), &old, AT_SYMLINK_NOFOLLOW) < 0) return false;
    if (S_ISREG(old.st_mode) || S_ISLNK(old.st_mode)) return true;
    return refuse(entry, S_ISDIR(old.st_mode) ? "would replace a directory" : "would replace a special file");
  }

  Result<> may_write(std::string_view relative) const {
    if (!caller_.trees().confines()) return {};
    const std::string real = join_path(top_.real_path, relative);
    return check_writable(caller_, real, real);
  }

  // Makes here() that directory, creating what is missing. Neighbours in an archive share most of the way.
  Result<> go_to(const TarEntry& entry, std::string_view relative, mode_t last_mode = 0755) {
    const auto parts = components(relative);
    std::size_t shared = 0;
    while (shared < std::min(parts.size(), held_.size()) && held_[shared].name == parts[shared]) ++shared;
    held_.resize(shared);
    while (held_.size() < parts.size()) {
      const std::string_view part = parts[held_.size()];
      const std::string_view so_far(relative.begin(), part.end());
      TRY(step(entry, std::string(part), so_far, so_far == relative ? last_mode : 0755));
    }
    return {};
  }

  Result<> step(const TarEntry& entry, std::string name, std::string_view relative, mode_t mode) {
    auto opened = open_name(here(), name, O_PATH | O_DIRECTORY, relative);
    bool is_new = !opened && opened.error().os_error == ENOENT;
    if (is_new) {
      TRY(may_write(relative));
      TRY(top_.link_owners.may_access(here(), W_OK | X_OK, relative));
      opened = create_directory(here(), name, mode, caller_.owner, relative);
      is_new = opened || opened.error().os_error != EEXIST;
      if (!is_new) opened = open_name(here(), name, O_PATH | O_DIRECTORY, relative);
    }
    if (!opened && opened.error().os_error == ENOTDIR) {
      const std::string_view what = read_link(here(), name, relative) ? "a symbolic link" : "not a directory";
      return refuse(entry, fmt::format("would be written through '{}', which is {}", relative, what));
    }
    TRY(opened);
    TRY(top_.link_owners.may_access(opened->get(), X_OK, relative));
    held_.push_back({std::move(name), std::move(*opened), is_new});
    return {};
  }

  Result<> add_directory(const TarEntry& entry, const std::string& relative) {
    if (relative.empty() && !top_is_new_) return {};  // "./" must not change the mode of /tmp or a home
    TRY(may_write(relative));
    TRY(go_to(entry, relative, (entry.mode & 0777) | S_IRWXU));
    // One that an earlier copy left read-only has to be opened up again, unless this is root.
    if (const auto status = status_of(here(), relative); status && ::geteuid() != 0 && !(status->st_mode & S_IWUSR)) {
      if (::fchmodat(here(), ".", (status->st_mode & 07777) | S_IRWXU, 0) < 0) return {};  // it is someone else's
    }
    if (unsettled_bytes_ > most_unsettled_bytes) settle_directories();
    unsettled_[relative] = {entry.mode & 01777, entry.modified, here_is_new()};
    unsettled_bytes_ += bytes_per_unsettled + relative.size();
    return {};
  }

  Result<> add_file(const TarEntry& entry, const std::string& name, bool replaces) {
    TRY_LET(staged, StagedFile::create(here(), entry.mode & 0777, replaces, entry.path));
    TRY(reader_.extract(entry, staged.fd()));
    if (!is_for_self_) TRY(set_owner(staged.fd(), caller_.owner, entry.path));
    if (entry.mode & creation_mask()) ::fchmod(staged.fd(), entry.mode & 0777);
    auto renamed = staged.rename_to(here(), name, replaces, entry.path);
    if (!renamed && renamed.error().os_error == EEXIST) {
      TRY(is_taken(entry, name));
      replaces = true;
      renamed = staged.rename_to(here(), name, replaces, entry.path);
    }
    TRY(renamed);
    if (!*renamed) TRY(copy_in_place(entry, staged, name, replaces));
    set_modified(here(), name, entry.modified);
    totals_.bytes += entry.size;
    return {};
  }

  Result<> copy_in_place(const TarEntry& entry, const StagedFile& staged, const std::string& name, bool replaces) {
    TRY_LET(file, open_name(here(), name, O_WRONLY | O_NONBLOCK | (replaces ? 0 : O_CREAT | O_EXCL), entry.path, 0600));
    TRY_LET(status, status_of(file.get(), entry.path));
    if (!S_ISREG(status.st_mode) || status.st_nlink > 1) return refuse(entry, "cannot replace what is there");
    if (replaces) TRY(top_.link_owners.must_own(status, entry.path));
    auto copied = staged.copy_over(file.get(), entry.path);
    if (!copied && !replaces) ::unlinkat(here(), name.c_str(), 0);
    if (!copied) return copied;
    TRY(set_owner(file.get(), caller_.owner, entry.path));
    ::fchmod(file.get(), entry.mode & 0777);
    return {};
  }

  // Has `make` create the name, or else another that is then renamed over it.
  Result<> put(const TarEntry& entry, const std::string& name, bool replaces,
               const std::function<Result<>(const std::string&)>& make) const {
    if (!replaces) return make(name);
    const std::string staged = make_staged_name(true);
    Result<> outcome = make(staged);
    if (outcome && ::renameat(here(), staged.c_str(), here(), name.c_str()) < 0) {
      outcome = path_error(errno, "replace", entry.path);
    }
    ::unlinkat(here(), staged.c_str(), 0);  // a rename between two names of one file leaves both
    return outcome;
  }

  Result<> add_symlink(const TarEntry& entry, const std::string& name, bool replaces) const {
    if (entry.target.empty()) return refuse(entry, "is a link to nothing");
    TRY(put(entry, name, replaces,
            [&](const std::string& as) { return create_link(here(), as, entry.target, caller_.owner, entry.path); }));
    set_modified(here(), name, entry.modified);
    return {};
  }

  Result<> add_hard_link(const TarEntry& entry, const std::string& name, bool replaces) const {
    TRY_LET(original, inside(entry, entry.target));
    TRY(may_write(original));  // or the new name would be a way to write to it
    const std::string original_name(base_name(original));
    const auto directory = open_below(top_, parent_of(original));
    const auto file = directory ? open_name(directory->get(), original_name, O_PATH, original) : directory.error();
    const auto status = file ? status_of(file->get(), original) : file.error();
    if (!status || (!S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode))) {
      return refuse(entry, fmt::format("is a hard link to '{}', which is not a file in the target", entry.target));
    }
    if (status->st_uid != caller_.owner.uid) TRY(top_.link_owners.must_own(*status, original));
    return put(entry, name, replaces, [&](const std::string& as) -> Result<> {
      if (::linkat(directory->get(), original_name.c_str(), here(), as.c_str(), 0) == 0) return {};
      return path_error(errno, "link", entry.path);
    });
  }

  const Caller& caller_;
  TarReader& reader_;
  Directory top_;
  bool top_is_new_;
  bool is_for_self_ = caller_.owner.uid == ::geteuid() && caller_.owner.gid == ::getegid();
  std::vector<Held> held_;                                      // the way from the top to here()
  std::map<std::string, Unsettled, std::greater<>> unsettled_;  // each before its parent
  std::size_t unsettled_bytes_ = 0;
  ArchiveTotals totals_;
};

// Gives whether it had to be made.
Result<bool> ensure_directory(const Caller& caller, const Place& place, std::string_view path) {
  if (status_at(place.directory.get(), place.name, path)) return false;
  TRY(place.link_owners.may_access(place.directory.get(), W_OK | X_OK, path));
  const auto made = create_directory(place.directory.get(), place.name, 0755, caller.owner, path);
  if (!made && made.error().os_error != EEXIST) return made.error();
  return static_cast<bool>(made);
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
  // A place that is refused needs no data, and data that is no archive makes no directory.
  TRY(resolve(caller, full, {.writes = true, .parents = MissingParents::tolerate}));
  TarReader reader(input);
  TRY_LET(first, reader.next());
  TRY_LET(place, resolve(caller, full, {.writes = true, .parents = MissingParents::create}));
  TRY_LET(is_new, ensure_directory(caller, place, full));
  TRY_LET(top, open_directory(place, full));

  Unpacker unpacker(caller, reader, std::move(top), is_new);
  auto outcome = add_all(unpacker, reader, std::move(first), options);
  unpacker.settle_directories();
  TRY(outcome);
  return unpacker.totals();
}

Result<ArchiveTotals> unpack(const Caller& caller, std::string_view path, int input, const UnpackOptions& options) {
  DescriptorInput source(input);
  return unpack(caller, path, source, options);
}

}  // namespace envd::fs
