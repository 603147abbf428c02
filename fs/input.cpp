#include "fs/input.hpp"

#include <unistd.h>

namespace envd::fs {
namespace {

constexpr std::size_t piece_size = 256 << 10;

// Left untouched, so that only the pages that are used cost memory.
auto make_buffer() { return std::make_unique_for_overwrite<char[]>(piece_size); }  // NOLINT(modernize-avoid-c-arrays)

}  // namespace

Result<std::string_view> DescriptorInput::next() {
  if (!buffer_) buffer_ = make_buffer();
  const ssize_t size = TEMP_FAILURE_RETRY(::read(fd_, buffer_.get(), piece_size));
  if (size < 0) return os_error(errno, "read");
  if (size == 0 && is_whole_ && !*is_whole_) return fail(Code::canceled, "the data was cut short");
  return std::string_view(buffer_.get(), size);
}

GunzipInput::GunzipInput(Input& compressed, std::string_view first)
    : compressed_(compressed), pending_(first), buffer_(make_buffer()) {}

Result<std::string_view> GunzipInput::next() {
  while (true) {
    TRY_LET(size, gunzip_.step(pending_, {buffer_.get(), piece_size}));
    if (size > 0) return std::string_view(buffer_.get(), size);
    TRY_LET(more, compressed_.next());
    pending_ = more;
    if (more.empty()) break;
  }
  TRY(gunzip_.finish());
  return std::string_view();
}

Result<> drain(Input& input) {
  while (true) {
    TRY_LET(piece, input.next());
    if (piece.empty()) return {};
  }
}

}  // namespace envd::fs
