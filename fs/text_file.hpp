#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/budget.hpp"
#include "base/buffer.hpp"
#include "fs/place.hpp"

namespace envd::fs {

// Set when the caller stops waiting for a job, which then ends with `canceled`.
using Cancelled = std::atomic<bool>;

// A regular file that is read as text. As for git, a NUL in its first 8,000 bytes makes it binary, which is
// `failed_precondition`.
class TextFile {
 public:
  static Result<TextFile> open(const Place& place);

  // Returns the number of bytes read, or 0 at the end.
  Result<std::size_t> read(std::span<char> space);

  const std::string& path() const { return path_; }
  const struct stat& status() const { return status_; }
  int fd() const { return file_.fd(); }

 private:
  TextFile(File file, const struct stat& status, std::string path)
      : file_(std::move(file)), status_(status), path_(std::move(path)) {}

  File file_;
  struct stat status_;
  std::string path_;
  std::int64_t position_ = 0;
};

// Reads files in blocks of whole lines, with no BOM. It grows, within the memory budget, to hold the longest line.
class LineBuffer {
 public:
  enum class Blocks { lines, whole_file };

  void start(TextFile& file, Blocks blocks);
  // Empty at the end. The block may be changed in place, and is valid until the next call.
  Result<std::span<char>> next();

 private:
  Result<> grow();

  Buffer buffer_{64 << 10};
  Charge charge_;
  TextFile* file_ = nullptr;
  Blocks blocks_ = Blocks::lines;
  std::size_t given_ = 0;
  std::size_t filled_ = 0;
  bool is_first_ = true;
  bool has_ended_ = false;
};

// Converts CRLF to LF in place, and returns the shortened text.
std::string_view drop_carriage_returns(std::span<char> text);

}  // namespace envd::fs
