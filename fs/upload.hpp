#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "fs/input.hpp"
#include "fs/metadata.hpp"
#include "fs/path_lock.hpp"
#include "fs/resolve.hpp"
#include "fs/staged_file.hpp"

namespace envd::fs {

struct UploadOptions {
  std::optional<mode_t> mode;  // otherwise a file keeps its own, and a new one gets 0666 less the umask
  bool exclusive = false;      // an existing file is EEXIST
  bool keeps_owner = false;    // otherwise an existing file becomes the caller's
  Metadata metadata;           // replaces the whole set
  // Cancels the wait for a FIFO or device that accepts no data.
  const std::atomic<bool>* cancelled = nullptr;
};

// Writes a file atomically: neither it nor its missing parents appear until commit(), and dropping the Upload leaves no
// trace. Devices, FIFOs and /proc or /sys files cannot be staged, and are written directly.
class Upload {
 public:
  // The caller and the options must outlive it.
  static Result<Upload> begin(const Caller& caller, std::string_view path, const UploadOptions& options);

  Result<> write(std::string_view data);
  Result<> write(Input& input);
  Result<> write(int file, std::int64_t size);
  Result<> commit() { return commit(PathLock(real_path())); }
  Result<> commit(const PathLock& turn);

  // Null for a target that is written directly.
  const StagedFile* staged() const { return staged_ ? &*staged_ : nullptr; }
  // Resumes from the file that an earlier Upload of this path had staged.
  Result<> continue_with(StagedFile staged);

  // Absolute, as it was asked for.
  const std::string& path() const { return place_.path(); }
  const std::string& real_path() const { return place_.real_path; }
  // The metadata stored on the file, after commit().
  const Metadata& stored_metadata() const { return stored_metadata_; }

 private:
  Upload(const Caller& caller, const UploadOptions& options, Resolved place);
  Result<std::optional<struct stat>> examine() const;
  Result<File> reopen(const struct stat& existing, int access) const;
  Result<> open_direct(const struct stat& existing);
  Result<> stage(bool replaces);
  Result<> pause();

  bool keeps_owner(const struct stat& old) const;
  mode_t mode_over(const struct stat& old) const;
  Result<> label(int file);
  Result<> create();
  Result<> replace(const struct stat& old);
  Result<> overwrite(const struct stat& old);

  const Caller& caller_;
  const UploadOptions& options_;
  Resolved place_;
  std::optional<StagedFile> staged_;
  std::optional<File> direct_;
  int pauses_ = 0;  // since the last successful write
  Metadata stored_metadata_;
};

// A complete upload in one call. Returns the absolute path.
Result<std::string> write_file(const Caller& caller, std::string_view path, std::string_view content,
                               const UploadOptions& options = {});

}  // namespace envd::fs
