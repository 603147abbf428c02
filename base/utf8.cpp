#include "base/utf8.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include <fmt/core.h>

namespace envd {
namespace {

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

// The sequence length that a lead byte announces, or 0 if it is not a valid lead byte.
std::size_t announced_size(char byte) {
  const auto lead = static_cast<unsigned char>(byte);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  if (lead < 0xE0) return 2;
  return lead < 0xF0 ? 3 : 4;
}

bool is_control(char32_t point) { return point < 0x20 || (point >= 0x7F && point < 0xA0); }

// Unicode's default ignorable code points, which include the bidirectional controls, and its separators and annotation
// marks. Joiners and variation selectors are left out: Persian and emoji are spelled with them.
bool is_invisible(char32_t point) {
  struct Range {
    char32_t first, last;
  };
  static constexpr auto ranges = std::to_array<Range>({
      {0xAD, 0xAD},        // soft hyphen
      {0x34F, 0x34F},      // combining grapheme joiner
      {0x61C, 0x61C},      // Arabic letter mark
      {0x115F, 0x1160},    // Hangul fillers
      {0x17B4, 0x17B5},    // Khmer inherent vowels
      {0x180E, 0x180E},    // Mongolian vowel separator
      {0x200B, 0x200B},    // zero width space
      {0x200E, 0x200F},    // directional marks
      {0x2028, 0x202E},    // line and paragraph separators, embeddings, overrides
      {0x2060, 0x206F},    // word joiner, invisible operators, isolates
      {0x3164, 0x3164},    // Hangul filler
      {0xFEFF, 0xFEFF},    // byte order mark
      {0xFFA0, 0xFFA0},    // Hangul filler
      {0xFFF0, 0xFFFB},    // interlinear annotation
      {0x1BCA0, 0x1BCA3},  // shorthand format controls
      {0x1D173, 0x1D17A},  // musical format controls
      {0xE0000, 0xE00FF},  // tags
      {0xE01F0, 0xE0FFF},  // reserved
  });
  return point >= ranges[0].first &&
         std::ranges::any_of(ranges, [point](Range range) { return point >= range.first && point <= range.last; });
}

}  // namespace

CodePoint first_code_point(std::string_view text) {
  constexpr CodePoint invalid{0xFFFD, 1, false};
  constexpr std::array<char32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  const std::size_t size = announced_size(text[0]);
  if (size == 1) return {static_cast<char32_t>(text[0]), 1, true};
  if (size == 0 || size > text.size()) return invalid;
  char32_t value = static_cast<unsigned char>(text[0]) & (0x7FU >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if (!is_continuation(byte)) return invalid;
    value = value << 6 | (byte & 0x3F);
  }
  if (value < smallest[size] || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF)) return invalid;
  return {value, size, true};
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    if (!point.valid) return false;
    text.remove_prefix(point.size);
  }
  return true;
}

std::string to_valid_utf8(std::string_view text) {
  std::string valid;
  valid.reserve(text.size());
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    valid += point.valid ? text.substr(0, point.size) : "\uFFFD";
    text.remove_prefix(point.size);
  }
  return valid;
}

std::size_t incomplete_utf8_tail(std::string_view text) {
  for (std::size_t back = 1; back <= 3 && back <= text.size(); ++back) {
    const char byte = text[text.size() - back];
    if (!is_continuation(byte)) return announced_size(byte) > back ? back : 0;
  }
  return 0;
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const CodePoint point = first_code_point(text);
    const std::string_view bytes = text.substr(0, point.size);
    if (point.value == '\n') {
      shown += "\\n";
    } else if (point.value == '\t') {
      shown += "\\t";
    } else if (!point.valid || is_control(point.value)) {
      for (const char byte : bytes) shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    } else if (is_invisible(point.value)) {
      const std::uint32_t value = point.value;
      shown += value < 0x10000 ? fmt::format("\\u{:04x}", value) : fmt::format("\\U{:08x}", value);
    } else {
      shown += bytes;
    }
    text.remove_prefix(point.size);
  }
  return shown;
}

std::string printable_json(std::string_view json) {
  std::string shown;
  shown.reserve(json.size());
  while (!json.empty()) {
    const CodePoint point = first_code_point(json);
    const std::uint32_t value = point.value;
    if (value < 0x20) {
      shown += value == '\n' ? '\n' : ' ';  // in JSON, these can only be white space
    } else if (point.valid && !is_control(value) && !is_invisible(value)) {
      shown += json.substr(0, point.size);
    } else if (value < 0x10000) {
      shown += fmt::format("\\u{:04x}", value);
    } else {
      shown += fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((value - 0x10000) >> 10), 0xDC00 + (value & 0x3FF));
    }
    json.remove_prefix(point.size);
  }
  return shown;
}

}  // namespace envd
