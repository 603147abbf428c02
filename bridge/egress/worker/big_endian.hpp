// The numbers and length-prefixed fields of DNS, TLS and SOCKS.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/stream.hpp"

namespace envd::egress {

// Reading past the end returns zeros and empty fields, and sets `overran`.
class BigEndianReader {
 public:
  explicit BigEndianReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view bytes(std::size_t count) {
    overran_ |= count > rest_.size();
    const std::string_view taken = rest_.substr(0, overran_ ? 0 : count);
    rest_.remove_prefix(overran_ ? rest_.size() : count);
    return taken;
  }
  std::uint32_t number(std::size_t width) {
    std::uint32_t value = 0;
    for (const char byte : bytes(width)) value = value << 8 | static_cast<unsigned char>(byte);
    return value;
  }
  // Reads a field with a length prefix of `width` bytes.
  std::string_view field(std::size_t width) { return bytes(number(width)); }

  bool at_end() const { return rest_.empty(); }
  bool overran() const { return overran_; }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

inline void append_big_endian(std::string& out, std::uint64_t value, std::size_t width) {
  while (width-- > 0) out.push_back(static_cast<char>(value >> (8 * width)));
}

inline void append_field(std::string& out, std::string_view field, std::size_t width) {
  append_big_endian(out, field.size(), width);
  out.append(field);
}

// These two never read ahead of the bytes that they return.
Task<Result<std::string>> read_exactly(Stream& stream, std::size_t count);
Task<Result<std::string>> read_field(Stream& stream, std::size_t width);

}  // namespace envd::egress
