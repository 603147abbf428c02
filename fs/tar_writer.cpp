#include "fs/tar_writer.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <langinfo.h>
#include <unistd.h>

#include <algorithm>
#include <new>
#include <vector>

#include "fs/copy.hpp"
#include "fs/kernel.hpp"

namespace {
thread_local bool claims_utf8 = false;
}

// libarchive assumes that names are in the locale's encoding, and a static program has only the ASCII locale. It would
// mark every other name as binary, which GNU tar warns about. So while writing, nl_langinfo reports UTF-8. Not while
// reading: with UTF-8 libarchive would normalise names, whereas with ASCII it passes their bytes through.
extern "C" char* __real_nl_langinfo(nl_item item);
extern "C" char* __wrap_nl_langinfo(nl_item item) {
  return item == CODESET && claims_utf8 ? const_cast<char*>("UTF-8") : __real_nl_langinfo(item);
}

namespace envd::fs {
namespace {

constexpr int block_size = 256 << 10;

}  // namespace

TarWriter::TarWriter(int output, bool gzip)
    : output_(output, gzip),
      buffer_(block_size, '\0'),
      archive_(::archive_write_new()),
      header_(::archive_entry_new()) {
  if (!archive_ || !header_) throw std::bad_alloc();
  claims_utf8 = true;
  ::archive_write_set_format_pax(archive_);
  ::archive_write_set_bytes_per_block(archive_, block_size);
  ::archive_write_set_bytes_in_last_block(archive_, 1);
  const auto write = [](archive*, void* self, const void* data, std::size_t size) -> la_ssize_t {
    auto& writer = *static_cast<TarWriter*>(self);
    if (writer.written_) writer.written_ = writer.output_.write({static_cast<const char*>(data), size});
    return writer.written_ ? static_cast<la_ssize_t>(size) : -1;
  };
  ::archive_write_open(archive_, this, nullptr, write, nullptr);
}

TarWriter::~TarWriter() {
  // Freeing pads the current file and adds the end marker, which would make a failure look like a whole archive.
  written_ = Error(Code::canceled, "");
  ::archive_write_free(archive_);
  ::archive_entry_free(header_);
  claims_utf8 = false;
}

Result<> TarWriter::check(long status) const {
  if (!written_) return written_.error();
  if (status >= ARCHIVE_WARN) return {};  // a warning is for a non-UTF-8 name, which is kept as it is
  const char* reason = ::archive_error_string(archive_);
  return fail(Code::internal, "cannot write the archive: {}", reason ? reason : "unknown error");
}

Result<> TarWriter::add(const TarEntry& entry, const struct stat& status, int content) {
  ::archive_entry_clear(header_);
  ::archive_entry_copy_pathname(header_, entry.path.c_str());
  ::archive_entry_set_mode(header_, status.st_mode);
  ::archive_entry_set_mtime(header_, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  ::archive_entry_set_uid(header_, status.st_uid);
  ::archive_entry_set_gid(header_, status.st_gid);
  if (const auto name = accounts_->user_name(status.st_uid); name != std::to_string(status.st_uid)) {
    ::archive_entry_copy_uname(header_, name.c_str());
  }
  if (const auto name = accounts_->group_name(status.st_gid); name != std::to_string(status.st_gid)) {
    ::archive_entry_copy_gname(header_, name.c_str());
  }
  if (entry.type == TarEntry::Type::symlink) ::archive_entry_copy_symlink(header_, entry.target.c_str());
  if (entry.type == TarEntry::Type::hard_link) ::archive_entry_copy_hardlink(header_, entry.target.c_str());
  ::archive_entry_set_size(header_, content < 0 ? 0 : status.st_size);
  if (content < 0) return check(::archive_write_header(archive_, header_));

  std::vector<Extent> extents = data_extents(content, status);
  // libarchive 3.6 writes a broken map for a file that is one hole.
  if (extents.empty()) extents.push_back({0, std::min<std::int64_t>(status.st_size, 512)});
  if (extents[0].end - extents[0].begin != status.st_size) {
    for (const auto [begin, end] : extents) ::archive_entry_sparse_add_entry(header_, begin, end - begin);
  }
  TRY(check(::archive_write_header(archive_, header_)));
  std::int64_t at = 0;
  for (const auto [begin, end] : extents) {
    TRY(write_content(content, at, begin, true, entry.path));
    TRY(write_content(content, begin, end, false, entry.path));
    at = end;
  }
  return check(::archive_write_finish_entry(archive_));
}

// libarchive must be handed a hole's bytes too, but does not look at them.
Result<> TarWriter::write_content(int file, std::int64_t begin, std::int64_t end, bool is_hole, std::string_view path) {
  while (begin < end) {
    ssize_t size = std::min<std::int64_t>(block_size, end - begin);
    if (!is_hole) size = ::pread(file, buffer_.data(), size, begin);
    if (size < 0) return path_error(errno, "read", path);
    if (size == 0) return fail(Code::aborted, "'{}' shrank while it was read", path);
    TRY(check(::archive_write_data(archive_, buffer_.data(), size)));
    begin += size;
  }
  return {};
}

Result<> TarWriter::finish() {
  TRY(check(::archive_write_close(archive_)));
  return output_.finish();
}

}  // namespace envd::fs
