#pragma once

#include <sys/stat.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/accounts.hpp"
#include "fs/output.hpp"
#include "fs/tar_entry.hpp"

struct archive;
struct archive_entry;

namespace envd::fs {

// Writes pax with libarchive. Destroyed before finish(), it writes nothing more.
class TarWriter {
 public:
  TarWriter(int output, bool gzip);
  TarWriter(const TarWriter&) = delete;
  TarWriter& operator=(const TarWriter&) = delete;
  ~TarWriter();

  // For a regular file, `content` is open on it; its holes are kept.
  Result<> add(const TarEntry& entry, const struct stat& status, int content = -1);
  Result<> finish();

 private:
  Result<> check(long status) const;
  Result<> write_content(int file, std::int64_t begin, std::int64_t end, bool is_hole, std::string_view path);

  Output output_;
  Result<> written_;
  std::shared_ptr<const Accounts> accounts_ = Accounts::current();
  std::string buffer_;
  archive* archive_;
  archive_entry* header_;
};

}  // namespace envd::fs
