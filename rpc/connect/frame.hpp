// Connect's framing, which the tunnel uses too: a flag byte, a big-endian 32-bit length, then the payload.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "rpc/codec/codec.hpp"

namespace envd::rpc {

inline constexpr std::uint8_t compressed_flag = 1;
inline constexpr std::uint8_t end_flag = 2;

struct FrameHeader {
  static constexpr std::size_t size = 5;
  using Bytes = std::array<char, size>;

  static FrameHeader parse(const Bytes& bytes);
  Bytes bytes() const;

  std::uint8_t flags = 0;
  std::uint32_t length = 0;
};

struct Frame {
  std::uint8_t flags = 0;
  std::string payload;
};

std::string make_frame(std::uint8_t flags, std::string_view payload);
std::string make_frame(Codec codec, MessageRef message, const Style& style);

// Puts frames together from input that is split anywhere.
class FrameParser {
 public:
  explicit FrameParser(std::size_t limit) : limit_(limit) {}

  // Takes from the front of `input`, up to the end of a frame. One that is too large is refused at its header.
  Result<std::optional<Frame>> feed(std::string_view& input);
  // To call when the input has ended: fails if that was inside a frame.
  Result<> finish() const;

 private:
  std::size_t limit_;
  FrameHeader::Bytes header_{};
  std::size_t header_size_ = 0;
  std::string payload_;
};

}  // namespace envd::rpc
