// flock for the loop thread. The file may be on a network filesystem, so every call on it runs on the pool.
#pragma once

#include <memory>
#include <string>

#include "base/fd.hpp"
#include "base/task.hpp"
#include "base/time.hpp"

namespace envd {

// How long a call waits for the shared directory, or for a lock that is held only briefly.
inline constexpr Duration shared_directory_timeout = 10s;

// A small file, locked for as long as this lives. The lock ends with its process, and so with its node.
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
  // Replaces that with text of the same length.
  Task<Result<>> write(std::string text) const;

 private:
  FileLock(Fd file, std::string content) : file_(std::make_shared<Fd>(std::move(file))), content_(std::move(content)) {}

  static Task<Result<FileLock>> attempt(std::string path, Mode mode, TimePoint deadline);

  std::shared_ptr<Fd> file_;
  std::string content_;
};

// Of a small file that is not locked.
Task<Result<std::string>> read_shared_file(std::string path, TimePoint deadline);

// For a call on `path` that has taken too long.
Error shared_directory_stalled(std::string_view path);

}  // namespace envd
