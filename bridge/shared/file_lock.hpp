// flock for the event loop. The file may be on a network filesystem, so every call on it runs on the thread pool.
#pragma once

#include <memory>
#include <string>

#include "base/fd.hpp"
#include "base/task.hpp"
#include "base/time.hpp"

namespace envd {

// How long a call waits for the shared directory, or for a lock that is held only briefly.
inline constexpr Duration shared_directory_timeout = 10s;

// An flock on a small file, held until this is destroyed. It is also released if its process or its node dies.
class FileLock {
 public:
  enum class Mode { shared, exclusive };

  // Makes the file if need be. Fails as `unavailable` once `limit` has passed.
  static Task<Result<FileLock>> take(std::string path, Mode mode, Duration limit = shared_directory_timeout);
  // Exclusive. Fails as `aborted` if another holds it.
  static Task<Result<FileLock>> try_take(std::string path);

  FileLock(FileLock&&) = default;
  ~FileLock();

  // What the file held when it was locked.
  const std::string& content() const { return content_; }
  // Overwrites the content with text of the same length.
  Task<Result<>> write(std::string text) const;

 private:
  FileLock(Fd file, std::string content) : file_(std::make_shared<Fd>(std::move(file))), content_(std::move(content)) {}

  static Task<Result<FileLock>> attempt(std::string path, Mode mode, TimePoint deadline);

  std::shared_ptr<Fd> file_;
  std::string content_;
};

// Reads a small file without locking it.
Task<Result<std::string>> read_shared_file(const std::string& path, TimePoint deadline);

// The error for a call on `path` that timed out.
Error shared_directory_stalled(std::string_view path);

}  // namespace envd
