#include "fs/tar_reader.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <array>
#include <new>

#include "fs/kernel.hpp"

namespace envd::fs {
namespace {

using namespace std::string_view_literals;

constexpr std::int64_t record_size = 512;

// Recognizes other archive formats that clients send by mistake, for the error message.
std::string_view other_format(std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> signatures{{
      {"PK\3\4", "a zip file"},
      {"PK\5\6", "a zip file"},
      {"BZh", "compressed with bzip2"},
      {"\3757zXZ\0"sv, "compressed with xz"},
      {"\x28\xb5\x2f\xfd", "compressed with zstd"},
      {"7z\xbc\xaf", "a 7z file"},
  }};
  for (const auto& [signature, description] : signatures) {
    if (start.starts_with(signature)) return description;
  }
  return {};
}

TarEntry to_entry(archive_entry* header) {
  const auto text = [](const char* bytes) { return std::string(bytes ? bytes : ""); };
  TarEntry entry{.path = text(::archive_entry_pathname(header)),
                 .mode = ::archive_entry_perm(header),
                 .size = ::archive_entry_size(header),
                 .modified = {::archive_entry_mtime(header), ::archive_entry_mtime_nsec(header)}};
  if (const char* original = ::archive_entry_hardlink(header)) {
    entry.type = TarEntry::Type::hard_link;
    entry.target = original;
  } else if (::archive_entry_filetype(header) == AE_IFLNK) {
    entry.type = TarEntry::Type::symlink;
    entry.target = text(::archive_entry_symlink(header));
  } else if (::archive_entry_filetype(header) == AE_IFDIR) {
    entry.type = TarEntry::Type::directory;
  } else if (::archive_entry_filetype(header) == AE_IFREG) {
    entry.type = TarEntry::Type::file;
  }
  return entry;
}

Error truncated() { return fail(Code::invalid_argument, "the archive is truncated"); }

}  // namespace

TarReader::TarReader(Input& input) : input_(&input), archive_(::archive_read_new()) {
  if (!archive_) throw std::bad_alloc();
  ::archive_read_support_format_tar(archive_);
}

TarReader::~TarReader() { ::archive_read_free(archive_); }

Result<> TarReader::open() {
  while (first_.size() < 8) {
    TRY_LET(piece, input_->next());
    if (piece.empty()) break;
    first_ += piece;
  }
  if (first_.empty()) return fail(Code::invalid_argument, "the archive is empty: expected tar or tar.gz");
  if (first_.starts_with("\x1f\x8b")) input_ = &gunzip_.emplace(*input_, first_);

  const auto read = [](archive*, void* self, const void** data) -> la_ssize_t {
    auto& reader = *static_cast<TarReader*>(self);
    const auto piece = reader.read_piece();
    if (!piece) {
      reader.input_error_ = piece.error();
      return -1;
    }
    *data = piece->data();
    return static_cast<la_ssize_t>(piece->size());
  };
  if (::archive_read_open(archive_, this, nullptr, read, nullptr) == ARCHIVE_OK) return {};
  if (input_error_) return *input_error_;
  const std::string_view format = other_format(first_);
  if (format.empty()) return fail(Code::invalid_argument, "the data is not a tar or tar.gz archive, or is truncated");
  return fail(Code::invalid_argument, "the archive is {}; only tar and tar.gz can be unpacked", format);
}

Result<std::string_view> TarReader::read_piece() {
  TRY_LET(piece, bytes_read_ == 0 && !gunzip_ ? Result<std::string_view>(first_) : input_->next());
  const std::size_t zeros_begin = piece.find_last_not_of('\0') + 1;
  if (zeros_begin > 0) trailing_zeros_ = 0;
  trailing_zeros_ += static_cast<std::int64_t>(piece.size() - zeros_begin);
  bytes_read_ += static_cast<std::int64_t>(piece.size());
  return piece;
}

Error TarReader::failure() const {
  if (input_error_) return *input_error_;
  const char* reason = ::archive_error_string(archive_);
  return fail(Code::invalid_argument, "the archive is truncated or damaged: {}", reason ? reason : "bad header");
}

// libarchive accepts input that is truncated at a header boundary as a complete archive, so check for the end marker.
Result<> TarReader::check_end() {
  if (input_error_) return *input_error_;
  const std::int64_t consumed = ::archive_filter_bytes(archive_, 0);
  const bool read_a_record = consumed > ::archive_read_header_position(archive_);
  if (!read_a_record || (consumed == bytes_read_ && trailing_zeros_ < record_size)) return truncated();
  return drain(*input_);
}

Result<std::optional<TarEntry>> TarReader::next() {
  if (!std::exchange(is_open_, true)) TRY(open());
  archive_entry* header = nullptr;
  const int status = ::archive_read_next_header(archive_, &header);
  // The usual warning is about a non-ASCII name, whose bytes are then passed through unchanged.
  if (status == ARCHIVE_OK || status == ARCHIVE_WARN) return std::optional(to_entry(header));
  if (status != ARCHIVE_EOF) return failure();
  TRY(check_end());
  return std::optional<TarEntry>();
}

Result<> TarReader::extract(const TarEntry& entry, int file) {
  const void* data = nullptr;
  std::size_t size = 0;
  la_int64_t offset = 0;
  std::int64_t end = 0;
  for (int status = 0; (status = ::archive_read_data_block(archive_, &data, &size, &offset)) != ARCHIVE_EOF;) {
    if (status != ARCHIVE_OK) return failure();
    for (std::string_view rest(static_cast<const char*>(data), size); !rest.empty();) {
      const ssize_t written = ::pwrite(file, rest.data(), rest.size(), offset);
      if (written <= 0) return path_error(written < 0 ? errno : EIO, "write", entry.path);
      rest.remove_prefix(written);
      end = offset += written;
    }
  }
  if (end != entry.size && ::ftruncate(file, entry.size) < 0) return path_error(errno, "write", entry.path);
  return {};
}

}  // namespace envd::fs
