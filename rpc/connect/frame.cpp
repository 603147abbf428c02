#include "rpc/connect/frame.hpp"

#include <algorithm>

namespace envd::rpc {
namespace {

// `frame` has room for the header at its front.
std::string with_header(std::uint8_t flags, std::string frame) {
  const FrameHeader header{flags, static_cast<std::uint32_t>(frame.size() - FrameHeader::size)};
  const FrameHeader::Bytes bytes = header.bytes();
  std::copy(bytes.begin(), bytes.end(), frame.begin());
  return frame;
}

}  // namespace

FrameHeader FrameHeader::parse(const Bytes& bytes) {
  FrameHeader header{.flags = static_cast<std::uint8_t>(bytes[0])};
  for (std::size_t i = 1; i < size; ++i) header.length = header.length << 8 | static_cast<std::uint8_t>(bytes[i]);
  return header;
}

FrameHeader::Bytes FrameHeader::bytes() const {
  Bytes out{static_cast<char>(flags)};
  for (std::size_t i = 1; i < size; ++i) out[i] = static_cast<char>(length >> (32 - 8 * i));
  return out;
}

std::string make_frame(std::uint8_t flags, std::string_view payload) {
  std::string frame(FrameHeader::size, '\0');
  frame += payload;
  return with_header(flags, std::move(frame));
}

std::string make_frame(Codec codec, MessageRef message, const Style& style) {
  std::string frame(FrameHeader::size, '\0');
  encode(codec, message, frame, style);
  return with_header(0, std::move(frame));
}

Result<std::optional<Frame>> FrameParser::feed(std::string_view& input) {
  const std::size_t for_header = input.copy(header_.data() + header_size_, header_.size() - header_size_);
  header_size_ += for_header;
  input.remove_prefix(for_header);
  if (header_size_ < header_.size()) return std::optional<Frame>();

  const FrameHeader header = FrameHeader::parse(header_);
  if (header.flags > (compressed_flag | end_flag)) {
    return fail(Code::invalid_argument, "invalid frame: unknown flags {:#04x}", header.flags);
  }
  if (header.length > limit_) {
    return fail(Code::invalid_argument, "a message of {} bytes is larger than the limit of {} bytes", header.length,
                limit_);
  }
  const std::string_view for_payload = input.substr(0, header.length - payload_.size());
  payload_ += for_payload;
  input.remove_prefix(for_payload.size());
  if (payload_.size() < header.length) return std::optional<Frame>();
  header_size_ = 0;
  return std::optional(Frame{header.flags, std::exchange(payload_, {})});
}

Result<> FrameParser::finish() const {
  if (header_size_ > 0) return fail(Code::invalid_argument, "invalid frame: the body ends inside it");
  return {};
}

}  // namespace envd::rpc
