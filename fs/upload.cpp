#include "fs/upload.hpp"

#include <poll.h>

#include "fs/copy.hpp"
#include "fs/create.hpp"
#include "fs/kernel.hpp"

namespace envd::fs {
namespace {

constexpr int pause_millis = 50;
constexpr int max_pauses = 120'000 / pause_millis;

// Touches the file to raise inotify events under its final name, which the writes to the staged file did not.
void notify_watchers(const Place& place, bool is_new) {
  if (is_new) place.set_modified({0, UTIME_NOW}, true);
  place.set_modified({0, UTIME_NOW});
}

}  // namespace

Upload::Upload(const Caller& caller, const UploadOptions& options, Resolved place)
    : caller_(caller), options_(options), place_(std::move(place)) {}

Result<Upload> Upload::begin(const Caller& caller, std::string_view path, const UploadOptions& options) {
  TRY_LET(full, caller.expand(path));
  if (path.ends_with('/') || full.ends_with("/.") || full.ends_with("/..")) return path_error(EISDIR, "write", full);
  TRY_LET(place, resolve(caller, full, {.writes = true, .parents = MissingParents::tolerate}));
  Upload upload(caller, options, std::move(place));
  TRY_LET(existing, upload.examine());
  if (existing && (!S_ISREG(existing->st_mode) || is_pseudo(upload.place_.filesystem()))) {
    TRY(upload.open_direct(*existing));
  } else {
    TRY(upload.stage(existing.has_value()));
  }
  return upload;
}

// Returns the existing file's status, if any, after checking that it may be written or that the name may be created.
Result<std::optional<struct stat>> Upload::examine() const {
  const auto found = place_.status();
  if (!found && found.error().os_error != ENOENT) return found.error();
  const auto existing = found && !place_.lacks_parents ? std::optional(*found) : std::nullopt;
  if (existing && S_ISDIR(existing->st_mode)) return path_error(EISDIR, "write", path());
  if (existing && options_.exclusive) return path_error(EEXIST, "create", path());
  TRY(place_.check_write(existing && options_.mode));
  return existing;
}

Result<File> Upload::reopen(const struct stat& existing, int access) const {
  TRY_LET(file, place_.open(access));
  TRY_LET(status, file.status(path()));
  if (!is_same_file(status, existing)) return fail(Code::aborted, "'{}' was replaced meanwhile", path());
  return std::move(file);
}

Result<> Upload::open_direct(const struct stat& existing) {
  while (true) {
    auto opened = reopen(existing, O_WRONLY);
    if (opened) {
      direct_ = std::move(*opened);
      return {};
    }
    // Retry until the FIFO has a reader: the only way to wait for one is a blocking open, which cannot be cancelled.
    if (opened.error().os_error != ENXIO || !S_ISFIFO(existing.st_mode)) return opened.error();
    TRY(pause());
  }
}

Result<> Upload::pause() {
  // A timeout is needed because a client's disconnect cannot be detected while its data is unread.
  if (++pauses_ > max_pauses) return fail(Code::deadline_exceeded, "nothing has read '{}' for 2 minutes", path());
  pollfd wanted{direct_ ? direct_->fd() : -1, POLLOUT};
  ::poll(&wanted, 1, pause_millis);
  if (options_.cancelled && *options_.cancelled) return fail(Code::canceled, "the upload was cancelled");
  return {};
}

Result<> Upload::stage(bool replaces) {
  auto beside = place_.stage(0600, replaces);
  if (beside) {
    staged_.emplace(std::move(*beside));
    return {};
  }
  // A file may be writable in a directory that is not.
  const int reason = beside.error().os_error;
  if (!replaces || reason == ENOSPC || reason == EDQUOT) return beside.error();
  for (const char* spare : {"/var/tmp", "/tmp", "/dev/shm"}) {
    const auto directory = open_at(AT_FDCWD, spare, O_PATH | O_DIRECTORY);
    auto elsewhere = directory ? StagedFile::create(directory->get(), 0600, replaces, path()) : directory.error();
    if (!elsewhere) continue;
    staged_.emplace(std::move(*elsewhere));
    return {};
  }
  return beside.error();
}

Result<> Upload::write(std::string_view data) {
  while (!data.empty()) {
    const ssize_t written = ::write(staged_ ? staged_->fd() : direct_->fd(), data.data(), data.size());
    if (written > 0) {
      data.remove_prefix(written);
      pauses_ = 0;
    } else if (written < 0 && errno == EAGAIN) {
      TRY(pause());
    } else {
      return path_error(written < 0 ? errno : EIO, "write", path());
    }
  }
  return {};
}

Result<> Upload::write(Input& input) {
  if (staged_) return copy_input(input, staged_->fd(), path());
  while (true) {
    TRY_LET(piece, input.next());
    if (piece.empty()) return {};
    TRY(write(piece));
  }
}

Result<> Upload::write(int file, std::int64_t size) {
  if (staged_) return copy_range(file, 0, size, staged_->fd(), path());
  DescriptorInput input(file);
  return write(input);
}

Result<> Upload::continue_with(StagedFile staged) {
  if (!staged_) return fail(Code::aborted, "'{}' was replaced meanwhile", path());
  staged_.emplace(std::move(staged));
  return {};
}

Result<> Upload::commit(const PathLock&) {
  if (!staged_) return {};
  if (place_.lacks_parents) {
    TRY_LET(made, resolve(caller_, path(), {.writes = true, .parents = MissingParents::create}));
    place_ = std::move(made);
  }
  // The target may have changed during the upload, so check it again, and retry if another writer creates it first.
  for (int attempts_left = 3;; --attempts_left) {
    TRY_LET(existing, examine());
    auto outcome = existing ? replace(*existing) : create();
    if (outcome || outcome.error().os_error != EEXIST || attempts_left == 0) return outcome;
  }
}

// Writing through a symbolic or hard link must not give the caller ownership of another user's file.
bool Upload::keeps_owner(const struct stat& old) const {
  return options_.keeps_owner || place_.through_link || old.st_nlink > 1;
}

mode_t Upload::mode_over(const struct stat& old) const {
  const bool same_owner = keeps_owner(old) || (old.st_uid == caller_.owner.uid && old.st_gid == caller_.owner.gid);
  const bool keeps_privilege = same_owner && caller_.owner.uid == 0 && !place_.is_restricted();
  return options_.mode.value_or(old.st_mode & (keeps_privilege ? 07777 : 0777));
}

Result<> Upload::label(int file) {
  TRY(write_metadata(file, options_.metadata, path()));
  if (!options_.metadata.empty()) stored_metadata_ = read_metadata(file);
  return {};
}

Result<> Upload::create() {
  const auto finish = [this](int file) -> Result<> {
    TRY(set_owner(file, caller_.owner, path()));
    TRY(label(file));
    ::fchmod(file, options_.mode.value_or(0666 & ~creation_mask()));  // fails only where chmod is not possible
    return {};
  };
  TRY(finish(staged_->fd()));
  TRY_LET(renamed, place_.put(*staged_, false));
  if (renamed) {
    notify_watchers(place_, true);
    return {};
  }
  TRY_LET(file, place_.make_file());
  auto outcome = finish(file.fd());
  if (outcome) outcome = staged_->copy_over(file.fd(), path());
  if (!outcome) std::ignore = place_.remove();
  return outcome;
}

Result<> Upload::replace(const struct stat& old) {
  if (!S_ISREG(old.st_mode)) return fail(Code::aborted, "'{}' was replaced meanwhile", path());
  const int file = staged_->fd();
  const auto readable = reopen(old, O_RDONLY);
  if (readable) TRY(copy_attributes(readable->fd(), file, WithMetadata::no, path()));
  TRY_LET(owned, set_owner(file, keeps_owner(old) ? Owner{old.st_uid, old.st_gid} : caller_.owner, path()));
  // Done even before an in-place copy, to check that the metadata fits before the target is changed.
  TRY(label(file));
  ::fchmod(file, mode_over(old));
  const bool would_lose_attributes = !readable && place_.is_restricted();
  if (old.st_nlink > 1 || (keeps_owner(old) && !owned) || would_lose_attributes) return overwrite(old);
  TRY_LET(renamed, place_.rewrite(*staged_));
  if (!renamed) return overwrite(old);
  notify_watchers(place_, false);
  return {};
}

Result<> Upload::overwrite(const struct stat& old) {
  TRY_LET(file, reopen(old, O_WRONLY));
  const mode_t mode = mode_over(old);
  // Root's writes do not clear setuid, and a partly written file must not be executable with it.
  if (old.st_mode & ~mode & (S_ISUID | S_ISGID)) TRY(file.set_mode(old.st_mode & 0777, path()));
  TRY(staged_->copy_over(file.fd(), path()));
  if (!keeps_owner(old)) TRY(file.set_owner(caller_.owner, path()));
  TRY(label(file.fd()));
  TRY(file.set_mode(mode, path()));
  return flush_errors(file.fd(), path());
}

Result<std::string> write_file(const Caller& caller, std::string_view path, std::string_view content,
                               const UploadOptions& options) {
  TRY_LET(upload, Upload::begin(caller, path, options));
  TRY(upload.write(content));
  TRY(upload.commit());
  return upload.path();
}

}  // namespace envd::fs
