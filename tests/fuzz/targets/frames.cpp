// Connect's frames, and what they carry besides messages: gzip, and the error that ends a stream.
#include "base/gzip.hpp"
#include "base/utf8.hpp"
#include "fuzz.hpp"
#include "rpc/connect/frame.hpp"
#include "rpc/errors.hpp"

namespace envd::fuzz {
namespace {

constexpr std::size_t frame_limit = 1024;

struct Frames {
  std::vector<rpc::Frame> frames;
  std::string written_again;
  std::string failure;
};

Frames read_frames(std::string_view input, Arrival arrival) {
  Frames read;
  rpc::FrameParser parser(frame_limit);
  for (Pieces pieces(input, arrival); !pieces.rest().empty();) {
    for (std::string_view piece = pieces.next(); !piece.empty();) {
      auto frame = parser.feed(piece);
      if (!frame) {
        read.failure = frame.error().message;
        return read;
      }
      if (!*frame) continue;
      read.written_again += rpc::make_frame((*frame)->flags, (*frame)->payload);
      read.frames.push_back(std::move(**frame));
    }
  }
  if (const Result<> end = parser.finish(); !end) read.failure = end.error().message;
  return read;
}

std::optional<std::string> gunzip_in_pieces(std::string_view input) {
  Gunzip gunzip;
  std::string plain;
  std::array<char, 100> room{};
  for (Pieces pieces(input, Arrival::in_pieces); !pieces.rest().empty();) {
    for (std::string_view piece = pieces.next();;) {
      const auto size = gunzip.step(piece, room);
      if (!size || plain.size() + *size > frame_limit) return std::nullopt;
      if (*size == 0) break;
      plain.append(room.data(), *size);
    }
  }
  return gunzip.finish() ? std::optional(plain) : std::nullopt;
}

void check_compressed(std::string_view payload) {
  const auto whole = gunzip(payload, frame_limit);
  const auto in_pieces = gunzip_in_pieces(payload);
  REQUIRE(static_cast<bool>(whole) == in_pieces.has_value());
  if (whole) REQUIRE_SAME(*whole, *in_pieces);
}

void check_ending(std::string_view payload) {
  const std::string body = end_of_stream_body(outcome_from_end_of_stream(payload));
  REQUIRE(is_utf8(body));
  REQUIRE_SAME(end_of_stream_body(outcome_from_end_of_stream(body)), body);
  REQUIRE(error_from_response(502, payload).status == 502);
}

void check_frames(std::string_view input) {
  const Frames whole = read_frames(input, Arrival::whole);
  const Frames in_pieces = read_frames(input, Arrival::in_pieces);
  REQUIRE_SAME(whole.written_again, in_pieces.written_again);
  REQUIRE_SAME(whole.failure, in_pieces.failure);
  REQUIRE(input.starts_with(whole.written_again));
  REQUIRE(whole.failure.empty() == (input.size() == whole.written_again.size()));
  for (const rpc::Frame& frame : whole.frames) {
    REQUIRE(frame.payload.size() <= frame_limit);
    if (frame.flags == rpc::compressed_flag) check_compressed(frame.payload);
    if (frame.flags == rpc::end_flag) check_ending(frame.payload);
  }
}

const Target frames_target("frames", check_frames);

}  // namespace
}  // namespace envd::fuzz
