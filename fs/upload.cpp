#include "fs/upload.hpp"

#include <poll.h>

#include <array>

#include "fs/copy.hpp"
#include "fs/create.hpp"
#include "fs/kernel.hpp"

namespace envd::fs {
namespace {

constexpr int pause_millis = 50;
constexpr int most_pauses = 120'000 / pause_millis;

// What was done to a staged file raised no event under its final name. The kernel reports a change of both times as
// one of attributes, and a change of the second alone as a write.
void announce(const Place& place, bool is_new) {
  const std::array<timespec, 2> only_modified{{{0, UTIME_OMIT}, {0, UTIME_NOW}}};
  if (is_new) ::utimensat(place.directory.get(), place.name.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
  ::utimensat(place.directory.get(), place.name.c_str(), only_modified.data(), AT_SYMLINK_NOFOLLOW);
}

}  // namespace

Upload::Upload(const Caller& caller, const UploadOptions& options, std::string path, Place place)
    : caller_(caller), options_(options), path_(std::move(path)), place_(std::move(place)) {}

Result<Upload> Upload::begin(const Caller& caller, std::string_view path, const UploadOptions& options) {
  TRY_LET(full, caller.expand(path));
  if (path.ends_with('/') || full.ends_with("/.") || full.ends_with("/..")) return path_error(EISDIR, "write", full);
  TRY_LET(place, resolve(caller, full, {.writes = true, .parents = MissingParents::tolerate}));
  Upload upload(caller, options, std::move(full), std::move(place));
  TRY_LET(existing, upload.examine());
  const auto is_kernels = [](Filesystem kind) { return kind == Filesystem::proc || kind == Filesystem::control; };
  if (existing && (!S_ISREG(existing->status.st_mode) || is_kernels(filesystem_of(existing->fd.get())))) {
    TRY(upload.open_direct(*existing));
  } else {
    TRY(upload.stage(existing.has_value()));
  }
  return upload;
}

// Gives what has the name now, having checked that it may be written, or else that the name may be made.
Result<std::optional<Upload::Existing>> Upload::examine() const {
  if (place_.lacks_parents) return std::optional<Existing>();
  const int directory = place_.directory.get();
  auto opened = open_name(directory, place_.name, O_PATH, path_);
  if (!opened) {
    if (opened.error().os_error != ENOENT) return opened.error();
    TRY(place_.link_owners.may_access(directory, W_OK | X_OK, path_));
    return std::optional<Existing>();
  }
  TRY_LET(status, status_of(opened->get(), path_));
  if (S_ISDIR(status.st_mode)) return path_error(EISDIR, "write", path_);
  if (options_.exclusive) return path_error(EEXIST, "create", path_);
  TRY(place_.link_owners.may_access(opened->get(), W_OK, path_));
  if (options_.mode) TRY(place_.link_owners.must_own(status, path_));
  // A rename would not ask, and replace a file that this process may not write.
  if (::faccessat(directory, place_.name.c_str(), W_OK, 0) < 0 && errno != ENOENT) {
    return path_error(errno, "write", path_);
  }
  return std::optional(Existing{std::move(*opened), status});
}

Result<Fd> Upload::reopen(const Existing& existing, int flags) const {
  TRY_LET(file, open_name(place_.directory.get(), place_.name, flags | O_NONBLOCK, path_));
  TRY_LET(status, status_of(file.get(), path_));
  if (!is_same_file(status, existing.status)) return fail(Code::aborted, "'{}' was replaced meanwhile", path_);
  return std::move(file);
}

Result<> Upload::open_direct(const Existing& existing) {
  while (true) {
    auto opened = reopen(existing, O_WRONLY);
    if (opened) {
      direct_ = std::move(*opened);
      return {};
    }
    // Nothing tells a writer that a FIFO has gained a reader, but for a blocking open, which cannot be cancelled.
    if (opened.error().os_error != ENXIO || !S_ISFIFO(existing.status.st_mode)) return opened.error();
    TRY(pause());
  }
}

Result<> Upload::pause() {
  // A client that leaves with its data unread cannot be seen to.
  if (++pauses_ > most_pauses) return fail(Code::deadline_exceeded, "nothing has read '{}' for 2 minutes", path_);
  pollfd wanted{direct_.get(), POLLOUT};
  ::poll(&wanted, 1, pause_millis);
  if (options_.cancelled && *options_.cancelled) return fail(Code::canceled, "the upload was cancelled");
  return {};
}

Result<> Upload::stage(bool replaces) {
  auto beside = StagedFile::create(place_.directory.get(), 0600, replaces, path_);
  if (beside) {
    staged_.emplace(std::move(*beside));
    return {};
  }
  // A file may be writable in a directory that is not.
  const int reason = beside.error().os_error;
  if (!replaces || reason == ENOSPC || reason == EDQUOT) return beside.error();
  for (const char* spare : {"/var/tmp", "/tmp", "/dev/shm"}) {
    const auto directory = open_at(AT_FDCWD, spare, O_PATH | O_DIRECTORY);
    auto elsewhere = directory ? StagedFile::create(directory->get(), 0600, replaces, path_) : directory.error();
    if (!elsewhere) continue;
    staged_.emplace(std::move(*elsewhere));
    return {};
  }
  return beside.error();
}

Result<> Upload::write(std::string_view data) {
  while (!data.empty()) {
    const ssize_t written = ::write(staged_ ? staged_->fd() : direct_.get(), data.data(), data.size());
    if (written > 0) {
      data.remove_prefix(written);
      pauses_ = 0;
    } else if (written < 0 && errno == EAGAIN) {
      TRY(pause());
    } else {
      return path_error(written < 0 ? errno : EIO, "write", path_);
    }
  }
  return {};
}

Result<> Upload::write(Input& input) {
  if (staged_) return copy_input(input, staged_->fd(), path_);
  while (true) {
    TRY_LET(piece, input.next());
    if (piece.empty()) return {};
    TRY(write(piece));
  }
}

Result<> Upload::write(int file, std::int64_t size) {
  if (staged_) return copy_range(file, 0, size, staged_->fd(), path_);
  DescriptorInput input(file);
  return write(input);
}

Result<> Upload::commit() {
  if (!staged_) return {};
  if (place_.lacks_parents) {
    TRY_LET(made, resolve(caller_, path_, {.writes = true, .parents = MissingParents::create}));
    place_ = std::move(made);
  }
  // The upload took time, so what has the name is looked at anew; and again if another writer takes it first.
  for (int attempts_left = 3;; --attempts_left) {
    TRY_LET(existing, examine());
    auto outcome = existing ? replace(*existing) : create();
    if (outcome || outcome.error().os_error != EEXIST || attempts_left == 0) return outcome;
  }
}

// A link, of either kind, must not be a way to be given someone else's file.
bool Upload::keeps_owner(const struct stat& old) const { return place_.through_link || old.st_nlink > 1; }

mode_t Upload::mode_over(const struct stat& old) const {
  const bool same_owner = keeps_owner(old) || (old.st_uid == caller_.owner.uid && old.st_gid == caller_.owner.gid);
  const bool keeps_privilege = same_owner && caller_.owner.uid == 0 && place_.link_owners.empty();
  return options_.mode.value_or(old.st_mode & (keeps_privilege ? 07777 : 0777));
}

Result<> Upload::label(int file, mode_t mode) {
  TRY(write_metadata(file, options_.metadata, path_));
  if (!options_.metadata.empty()) stored_metadata_ = read_metadata(file);
  ::fchmod(file, mode);  // fails only where modes are not ours to set
  return {};
}

Result<> Upload::create() {
  const auto finish = [this](int file) -> Result<> {
    TRY(set_owner(file, caller_.owner, path_));
    return label(file, options_.mode.value_or(0666 & ~creation_mask()));
  };
  const int directory = place_.directory.get();
  TRY(finish(staged_->fd()));
  TRY_LET(renamed, staged_->rename_to(directory, place_.name, false, path_));
  if (renamed) {
    announce(place_, true);
    return {};
  }
  TRY_LET(file, open_name(directory, place_.name, O_WRONLY | O_CREAT | O_EXCL, path_, 0600));
  auto outcome = finish(file.get());
  if (outcome) outcome = staged_->copy_over(file.get(), path_);
  if (!outcome) ::unlinkat(directory, place_.name.c_str(), 0);
  return outcome;
}

Result<> Upload::replace(const Existing& existing) {
  const struct stat& old = existing.status;
  if (!S_ISREG(old.st_mode)) return fail(Code::aborted, "'{}' was replaced meanwhile", path_);
  const int file = staged_->fd();
  if (const auto readable = reopen(existing, O_RDONLY)) TRY(copy_other_attributes(readable->get(), file, path_));
  TRY_LET(owned, set_owner(file, keeps_owner(old) ? Owner{old.st_uid, old.st_gid} : caller_.owner, path_));
  // Also before a copy in place, to learn that the metadata fits while nothing has been changed.
  TRY(label(file, mode_over(old)));
  if (old.st_nlink > 1 || (keeps_owner(old) && !owned)) return overwrite(existing);
  TRY_LET(renamed, staged_->rename_to(place_.directory.get(), place_.name, true, path_));
  if (!renamed) return overwrite(existing);
  announce(place_, false);
  return {};
}

Result<> Upload::overwrite(const Existing& existing) {
  TRY_LET(file, reopen(existing, O_WRONLY));
  const mode_t mode = mode_over(existing.status);
  // Root's writes do not clear setuid, and half of the new content must not run with it.
  if (existing.status.st_mode & ~mode & (S_ISUID | S_ISGID)) ::fchmod(file.get(), existing.status.st_mode & 0777);
  TRY(staged_->copy_over(file.get(), path_));
  if (!keeps_owner(existing.status)) TRY(set_owner(file.get(), caller_.owner, path_));
  TRY(label(file.get(), mode));
  if (::close(file.release()) < 0) return path_error(errno, "write", path_);
  return {};
}

Result<std::string> write_file(const Caller& caller, std::string_view path, std::string_view content,
                               const UploadOptions& options) {
  TRY_LET(upload, Upload::begin(caller, path, options));
  TRY(upload.write(content));
  TRY(upload.commit());
  return upload.path();
}

}  // namespace envd::fs
