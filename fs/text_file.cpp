#include "fs/text_file.hpp"

#include <cstring>

#include "base/text.hpp"

namespace envd::fs {

Result<TextFile> TextFile::open(const Place& place) {
  TRY_LET(file, place.open(O_RDONLY));
  TRY_LET(status, file.status(place.path()));
  if (S_ISDIR(status.st_mode)) return path_error(EISDIR, "read", place.path());
  if (!S_ISREG(status.st_mode)) return fail(Code::invalid_argument, "'{}' is not a regular file", place.path());
  return TextFile(std::move(file), status, place.path());
}

Result<std::size_t> TextFile::read(std::span<char> space) {
  const ssize_t got = ::read(fd(), space.data(), space.size());
  if (got < 0) return path_error(errno, "read", path_);
  const std::string_view piece(space.data(), got);
  if (position_ == 0 && (piece.starts_with("\xFF\xFE") || piece.starts_with("\xFE\xFF"))) {
    return fail(Code::failed_precondition, "'{}' is UTF-16; convert it with: iconv -f UTF-16 -t UTF-8", path_);
  }
  constexpr std::int64_t binary_check_size = 8000;
  if (position_ < binary_check_size &&
      piece.substr(0, binary_check_size - position_).find('\0') != std::string_view::npos) {
    return fail(Code::failed_precondition, "'{}' is binary: it holds a NUL byte", path_);
  }
  position_ += got;
  return piece.size();
}

void LineBuffer::start(TextFile& file, Blocks blocks) {
  file_ = &file;
  blocks_ = blocks;
  given_ = filled_ = 0;
  is_first_ = true;
  has_ended_ = false;
}

Result<> LineBuffer::grow() {
  TRY(charge_.resize(2 * buffer_.size(), blocks_ == Blocks::lines ? "a line this long" : "a file this large"));
  Buffer larger(2 * buffer_.size());
  std::memcpy(larger.space().data(), buffer_.space().data(), filled_);
  buffer_ = std::move(larger);
  return {};
}

Result<std::span<char>> LineBuffer::next() {
  filled_ -= given_;
  std::memmove(buffer_.space().data(), buffer_.space().data() + given_, filled_);
  given_ = 0;
  while (given_ == 0 && !has_ended_) {
    if (filled_ == buffer_.size()) TRY(grow());
    const std::span<char> space = buffer_.space().subspan(filled_);
    TRY_LET(got, file_->read(space));
    const std::size_t last_line_end = std::string_view(space.data(), got).rfind('\n');
    if (blocks_ == Blocks::lines && last_line_end != std::string_view::npos) given_ = filled_ + last_line_end + 1;
    filled_ += got;
    // Most files fit in the first read, and another read to see end-of-file would be a quarter of their system calls.
    has_ended_ = got == 0 || (is_first_ && got < space.size() && std::cmp_equal(filled_, file_->status().st_size));
    if (has_ended_) given_ = filled_;
  }
  const std::string_view block = buffer_.first(given_);
  return buffer_.space().first(given_).last(std::exchange(is_first_, false) ? strip_bom(block).size() : given_);
}

std::string_view drop_carriage_returns(std::span<char> text) {
  std::string_view rest(text.data(), text.size());
  char* end = text.data();
  while (!rest.empty()) {
    const std::string_view kept = rest.substr(0, rest.find("\r\n"));
    if (end != kept.data()) std::memmove(end, kept.data(), kept.size());
    end += kept.size();
    rest.remove_prefix(std::min(kept.size() + 1, rest.size()));
  }
  return {text.data(), end};
}

}  // namespace envd::fs
