#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "fs/input.hpp"
#include "fs/tar_entry.hpp"

struct archive;

namespace envd::fs {

// Reads tar or tar.gz with libarchive, but more strictly: the end marker must be there, and gzip's checksum must match.
// A bad archive is `invalid_argument`.
class TarReader {
 public:
  explicit TarReader(Input& input);
  TarReader(const TarReader&) = delete;
  TarReader& operator=(const TarReader&) = delete;
  ~TarReader();

  // Returns nothing once the whole input has been read and validated.
  Result<std::optional<TarEntry>> next();
  // Writes the current entry's content into an empty file, preserving holes.
  Result<> extract(const TarEntry& entry, int file);

 private:
  Result<> open();
  Result<std::string_view> read_piece();
  Result<> check_end();
  Error failure() const;

  Input* input_;
  std::optional<GunzipInput> gunzip_;
  std::string first_;  // the bytes read to detect the format
  bool is_open_ = false;
  std::optional<Error> input_error_;
  std::int64_t bytes_read_ = 0;
  std::int64_t trailing_zeros_ = 0;
  archive* archive_;
};

}  // namespace envd::fs
