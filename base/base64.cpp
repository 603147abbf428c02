#include "base/base64.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

namespace envd {
namespace {

constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr std::uint8_t not_a_digit = 0xFF;

constexpr auto digit_values = [] {
  std::array<std::uint8_t, 256> values{};
  values.fill(not_a_digit);
  for (std::uint8_t i = 0; i < 64; ++i) values[static_cast<unsigned char>(alphabet[i])] = i;
  values['-'] = 62;
  values['_'] = 63;
  return values;
}();

}  // namespace

void detail::encode_base64_plain(std::string_view data, char* out) {
  for (std::size_t at = 0; at < data.size(); at += 3) {
    const std::size_t count = std::min<std::size_t>(3, data.size() - at);
    std::uint32_t group = 0;
    for (std::size_t i = 0; i < 3; ++i) group = group << 8 | (i < count ? static_cast<unsigned char>(data[at + i]) : 0);
    for (std::size_t i = 0; i < 4; ++i) *out++ = i <= count ? alphabet[group >> (18 - 6 * i) & 63] : '=';
  }
}

void append_base64(std::string& out, std::string_view data) {
  const std::size_t start = out.size();
  out.resize(start + (data.size() + 2) / 3 * 4);
  const std::size_t done = detail::encode_base64_vector(data, out.data() + start);
  detail::encode_base64_plain(data.substr(done), out.data() + start + done / 3 * 4);
}

std::string to_base64(std::string_view data) {
  std::string text;
  append_base64(text, data);
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  text = text.substr(0, text.find_last_not_of("=\r\n") + 1);
  std::string data(text.size() / 4 * 3 + 2, '\0');
  char* out = data.data();
  std::uint32_t pending = 0;
  int bits = 0;
  for (const char c : text) {
    const std::uint8_t value = digit_values[static_cast<unsigned char>(c)];
    if (value == not_a_digit) {
      if (c == '\r' || c == '\n') continue;
      return std::nullopt;
    }
    pending = pending << 6 | value;
    bits += 6;
    if (bits >= 8) *out++ = static_cast<char>(pending >> (bits -= 8));
  }
  if (bits == 6) return std::nullopt;  // one digit cannot make a byte
  data.resize(out - data.data());
  return data;
}

}  // namespace envd
