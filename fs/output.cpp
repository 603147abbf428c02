#include "fs/output.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <new>

#include "base/fd.hpp"

namespace envd::fs {

Output::Output(int fd, bool gzip) : fd_(fd) {
  if (!gzip) return;
  stream_ = std::make_unique<z_stream>();
  // The fastest level, since the processor is the workload's. +16 asks for the gzip wrapper.
  if (deflateInit2(stream_.get(), Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
}

Output::~Output() {
  if (stream_) ::deflateEnd(stream_.get());
}

Result<> Output::write(std::string_view data) { return stream_ ? compress(data, Z_NO_FLUSH) : write_all(fd_, data); }

Result<> Output::finish() { return stream_ ? compress({}, Z_FINISH) : Result<>(); }

Result<> Output::compress(std::string_view data, int flush) {
  stream_->next_in = reinterpret_cast<const Bytef*>(data.data());
  stream_->avail_in = data.size();
  std::array<char, 32768> piece;
  do {
    stream_->next_out = reinterpret_cast<Bytef*>(piece.data());
    stream_->avail_out = piece.size();
    ::deflate(stream_.get(), flush);
    TRY(write_all(fd_, {piece.data(), piece.size() - stream_->avail_out}));
  } while (stream_->avail_out == 0);
  return {};
}

}  // namespace envd::fs
