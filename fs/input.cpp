#include "fs/input.hpp"

#include <unistd.h>

namespace envd::fs {

Result<std::string_view> DescriptorInput::next() {
  const ssize_t size = TEMP_FAILURE_RETRY(::read(fd_, buffer_.space().data(), buffer_.size()));
  if (size < 0) return os_error(errno, "read");
  if (size == 0 && is_whole_ && !*is_whole_) return fail(Code::canceled, "the data was cut short");
  return buffer_.first(size);
}

GunzipInput::GunzipInput(Input& compressed, std::string_view first) : compressed_(compressed), pending_(first) {}

Result<std::string_view> GunzipInput::next() {
  while (true) {
    TRY_LET(size, gunzip_.step(pending_, buffer_.space()));
    if (size > 0) return buffer_.first(size);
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
