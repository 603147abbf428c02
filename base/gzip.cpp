#include "base/gzip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <new>

namespace envd {

constexpr int gzip_wrapper = MAX_WBITS + 16;

Gzip::Gzip() : stream_(std::make_unique<z_stream>()) {
  if (deflateInit2(stream_.get(), Z_BEST_SPEED, Z_DEFLATED, gzip_wrapper, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
}

Gzip::~Gzip() { ::deflateEnd(stream_.get()); }

std::string Gzip::step(std::string_view input, bool is_last) {
  stream_->next_in = reinterpret_cast<const Bytef*>(input.data());
  stream_->avail_in = input.size();
  std::string output;
  std::array<char, 32768> piece;
  do {
    stream_->next_out = reinterpret_cast<Bytef*>(piece.data());
    stream_->avail_out = piece.size();
    ::deflate(stream_.get(), is_last ? Z_FINISH : Z_NO_FLUSH);
    output.append(piece.data(), piece.size() - stream_->avail_out);
  } while (stream_->avail_out == 0);
  return output;
}

Gunzip::Gunzip() : stream_(std::make_unique<z_stream>()) {
  if (inflateInit2(stream_.get(), gzip_wrapper) != Z_OK) throw std::bad_alloc();
}

Gunzip::~Gunzip() { ::inflateEnd(stream_.get()); }

Result<std::size_t> Gunzip::step(std::string_view& input, std::span<char> output) {
  constexpr std::size_t most = 1 << 30;
  stream_->next_out = reinterpret_cast<Bytef*>(output.data());
  stream_->avail_out = std::min(output.size(), most);
  const uInt room = stream_->avail_out;
  do {
    if (between_members_) {
      // Padding, which bsdtar adds when it writes to a pipe.
      input.remove_prefix(std::min(input.find_first_not_of('\0'), input.size()));
      if (input.empty()) break;
      ::inflateReset(stream_.get());
    }
    stream_->next_in = reinterpret_cast<const Bytef*>(input.data());
    const uInt offered = stream_->avail_in = std::min(input.size(), most);
    const int status = ::inflate(stream_.get(), Z_NO_FLUSH);
    input.remove_prefix(offered - stream_->avail_in);
    between_members_ = status == Z_STREAM_END;
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      return fail(Code::invalid_argument, "invalid gzip data: {}", stream_->msg ? stream_->msg : "cannot decompress");
    }
  } while (!input.empty() && stream_->avail_out > 0);
  return room - stream_->avail_out;
}

Result<> Gunzip::finish() const {
  if (!between_members_) return fail(Code::invalid_argument, "invalid gzip data: it ends too soon");
  return {};
}

Result<std::string> gunzip(std::string_view input, std::size_t limit) {
  Gunzip decoder;
  std::string output;
  std::array<char, 16384> piece;
  while (true) {
    TRY_LET(size, decoder.step(input, piece));
    if (size == 0) break;
    if (output.size() + size > limit) return fail(Code::out_of_range, "larger than {} bytes once decompressed", limit);
    output.append(piece.data(), size);
  }
  TRY(decoder.finish());
  return output;
}

}  // namespace envd
